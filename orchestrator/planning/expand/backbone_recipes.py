"""How a benchmark's default recipe changes for a network that the benchmark does not know."""

from collections.abc import Sequence
from pathlib import Path

from sdgbench.models.family import Family
from sdgbench.orchestrator.benchmarks.base import Benchmark, Settings
from sdgbench.orchestrator.planning.expand.resolve import required, settings_of
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, assign
from sdgbench.orchestrator.registry.catalog import BACKBONES, as_input_errors

_ADAMW: Settings = {
    "recipe.optimiser": "adamw",
    "recipe.weight_decay": 0.05,
    "recipe.schedule": "cosine",
    "recipe.lr_warmup": 0.1,
    "recipe.clip_norm": 1,
}
_FINE_TUNING = {**_ADAMW, "recipe.lr": 2e-5, "recipe.head_lr_factor": 50, "recipe.classifier_only": 0.1}
_FROM_SCRATCH = {**_ADAMW, "recipe.lr": 5e-4, "recipe.head_lr_factor": 1}


def adapted(
    benchmark: type[Benchmark], defaults: list[Assignment], stated: Sequence[Assignment], sweep: str, protocol: str
) -> list[Assignment]:
    """The defaults, with an image size that the network's patches fill, and with AdamW for a transformer.

    A protocol keeps its own optimiser.
    """
    everything = [*defaults, *stated]
    backbone = BACKBONES[required("backbone", everything, sweep)]
    if not issubclass(backbone, Family):
        return defaults
    with as_input_errors(sweep):
        settings = settings_of("backbone", backbone, everything)
        outline = backbone.outline(settings)
    changes: dict[str, object] = {}
    if outline.is_transformer_like and not protocol:
        changes |= _FINE_TUNING if settings.get("weights") else _FROM_SCRATCH
    for usual in [each.value for each in defaults if each.key in ("image_size", "recipe.image_size")][-1:]:
        sizes = [size for size in range(1024, 7, -1) if not any(s % outline.patch for s in benchmark.image_shape(size))]
        changes["recipe.image_size"] = min(sizes, key=lambda size: abs(size - usual))
    where = f"the default recipe for {settings.get('model', backbone.name)}"
    return defaults + [each for key, value in changes.items() for each in assign(key, value, where, Path())]
