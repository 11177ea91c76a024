"""What a run has unless its sweep says otherwise: the benchmark's recipe at a scale, and the method's presets."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import cast

from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.benchmarks.domainbed import OffersDomainBed
from sdgbench.orchestrator.errors import choose
from sdgbench.orchestrator.planning.expand.backbone_recipes import adapted, refuse_unsuited
from sdgbench.orchestrator.planning.expand.checkpoint_rows import UNTRAINED
from sdgbench.orchestrator.planning.expand.resolve import Resolved, required, resolve, stated_protocol
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, assign, keys
from sdgbench.orchestrator.registry.catalog import BACKBONES, METHODS
from sdgbench.orchestrator.registry.subclasses import presets


class Defaults:
    def __init__(self, benchmark: type[Benchmark], scale: str, sweep: str) -> None:
        self._benchmark, self._scale, self._sweep = benchmark, scale, sweep
        # Each point of a grid asks for the same.
        self._common, self._recipe, self._presets = (
            cache(self._for_any),
            cache(self._for_backbone),
            cache(self._for_method),
        )

    def resolve(self, stated: list[Assignment], sources: int) -> Resolved:
        protocol, sweep = stated_protocol(self._benchmark, stated), self._sweep
        backbone = required("backbone", self._common(protocol) + stated, sweep)
        recipe = adapted(self._benchmark, self._recipe(protocol, backbone), stated, sweep, protocol)
        resolved = resolve(recipe + self._presets(protocol, required("method", stated, sweep)) + stated, sweep, sources)
        if not any(each is UNTRAINED for each in stated):
            refuse_unsuited(resolved.spec, recipe, stated, sweep)
        return resolved

    def _for_any(self, protocol: str) -> list[Assignment]:
        if not protocol:
            return self._assigned(self._benchmark.recipe) + self._assigned(self._benchmark.scales[self._scale])
        scales = cast(type[OffersDomainBed], self._benchmark).domainbed_scales
        return self._assigned(scales[choose("scale of DomainBed's protocol", self._scale, scales)])

    def _for_backbone(self, protocol: str, backbone: str) -> list[Assignment]:
        own = {} if protocol else self._benchmark.backbone_scales.get(backbone, {}).get(self._scale, {})
        return [each.as_default(BACKBONES[backbone]) for each in self._common(protocol) + self._assigned(own)]

    def _for_method(self, protocol: str, method: str) -> list[Assignment]:
        benchmark, cls = self._benchmark.name, METHODS[method]
        found = [
            each
            for place in (benchmark, self._scale, f"{benchmark}/{self._scale}")
            for key, value in presets(cls, place).items()
            for each in assign(f"{method}.{key}", value, f"the settings of {method} for {place}", Path())
        ]
        if protocol:
            own = cls.domainbed_defaults(cast(type[OffersDomainBed], self._benchmark).is_mnist)
            for name, value in own.items():
                if (key := name if "." in name else f"{method}.{name}") in keys():  # a subclass may lack it
                    found += assign(key, value, f"the settings of {method} for DomainBed's protocol", Path())
        return found

    def _assigned(self, settings: Mapping[str, object]) -> list[Assignment]:
        where = f"the recipe of {self._benchmark.name}"
        return [each for key, value in settings.items() for each in assign(key, value, where, Path())]
