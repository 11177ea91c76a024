"""The parts that a sweep can name. A class with a `name` of its own, in the folder of its kind, is one."""

import importlib
import pkgutil
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from torch import nn

from sdgbench.models.backbone import IMAGENET, Backbone, Normalisation
from sdgbench.models.family import Family, NetworkError
from sdgbench.models.weights import WeightsError
from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.benchmarks.domainbed import DOMAINBED, splits_of
from sdgbench.orchestrator.benchmarks.splits import Splits
from sdgbench.orchestrator.errors import InputError, choose, fold, located
from sdgbench.orchestrator.evaluation.checkpoint_settings import Checkpoint
from sdgbench.orchestrator.methods.base import Method
from sdgbench.orchestrator.readouts.base import Adapter, Average
from sdgbench.orchestrator.recipe import FineTuning, Recipe, Scoring
from sdgbench.orchestrator.registry.settings import REQUIRED, Setting, added_settings, declared, weights_setting
from sdgbench.orchestrator.spec import Part, RunSpec
from sdgbench.perturbations.feature.base import FeaturePerturbation

NO_READOUT = ("none", "null", "~")

T = TypeVar("T", bound=Benchmark | Backbone | Method | FeaturePerturbation | Average | Adapter)

# As plain text, such a setting would look as if planning checked and resolved it.
_SPECIAL_TEXT: dict[type, str] = {Method: "position", Backbone: "weights"}


def _require_special_type(owner: str, setting: Setting) -> None:
    if setting.is_text and setting.kind == "plain":
        name, special = setting.name, setting.name.capitalize()
        raise InputError(
            f"the setting {name} of {owner} needs the type {special}: write `{name}: {special}`, after "
            f"`from sdgbench import {special}`. If it means something else, rename it or list its values in a Literal."
        )


class Catalog(Generic[T]):
    def __init__(self, kind: str, base: type[T]) -> None:
        self.kind = kind
        self._base = base
        self._added: list[str] = []

    @cached_property
    def classes(self) -> dict[str, type[T]]:
        package = importlib.import_module(self._base.__module__.rpartition(".")[0])
        found: dict[str, type[T]] = {}
        for entry in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            for member in vars(importlib.import_module(entry.name)).values():
                if self.is_part(member) and found.setdefault(member.name, member) is not member:
                    raise TypeError(f"{member} and {found[member.name]} are both called {member.name!r}")
        return found

    def is_part(self, member: object) -> bool:
        return isinstance(member, type) and issubclass(member, self._base) and "name" in vars(member)

    def add(self, part: type[T]) -> None:
        if not isinstance(part.name, str) or not re.fullmatch(r"[\w-]+", part.name):
            raise InputError(f"{part.name!r} cannot name a {self.kind}. Use letters, digits, - and _.")
        if fold(part.name) in map(fold, self.classes):
            raise InputError(f"there is already a {self.kind} called {part.name!r}. Choose another name.")
        if self in (AVERAGES, ADAPTERS) and fold(part.name) in NO_READOUT:
            raise InputError(f"{part.name!r} cannot name a {self.kind}, since sweeps use it to ask for none")
        for setting in declared(part).values():
            if setting.annotation is REQUIRED:
                raise InputError(f"the setting {setting.name} of {part.name} needs a type, as in `weight: float = 1`")
        if (special := _SPECIAL_TEXT.get(self._base)) and (named := declared(part).get(special)):
            _require_special_type(part.name, named)
        self.classes[part.name] = part
        self._added.append(part.name)

    def remove_added(self) -> None:
        while self._added:
            del self.classes[self._added.pop()]

    def __getitem__(self, name: str) -> type[T]:
        if name in self.classes:
            return self.classes[name]
        return self.classes[choose(self.kind, name, self.classes, f"A {self.kind} of your own needs --plugin FILE.")]

    def build(self, part: Part, *arguments: object, **replaced: object) -> T:
        """The part itself. `arguments` go before its settings, and `replaced` takes the place of some."""
        return self.build_as(self[part.name], part, *arguments, **replaced)

    def build_as(self, cls: Any, part: Part, /, *arguments: object, **replaced: object) -> T:
        settings = all_settings(cls, part) | replaced
        given = [(declared(cls)[name], value) for name, value in settings.items()]
        built: T = cls(*arguments, **{setting.argument: setting.as_argument(value) for setting, value in given})
        if issubclass(cls, nn.Module) and not hasattr(built, "_modules"):
            code = cls.__init__.__code__
            raise InputError(
                f"{code.co_filename}, line {code.co_firstlineno}: this must call `super().__init__()` first"
            )
        return built


BENCHMARKS = Catalog("benchmark", Benchmark)
BACKBONES = Catalog("backbone", Backbone)
METHODS = Catalog("method", Method)
PERTURBATIONS = Catalog("perturbation", FeaturePerturbation)
AVERAGES = Catalog("weight average", Average)
ADAPTERS = Catalog("test-time adapter", Adapter)

# The keys of a sweep that name a part. The readouts' are no part of a run's spec, and may be `none`.
AVERAGE, ADAPT = READOUT_ROLES = "scoring.average", "scoring.adapt"
ROLES: dict[str, Catalog[Any]] = {
    "benchmark": BENCHMARKS,
    "backbone": BACKBONES,
    "method": METHODS,
    "feature": PERTURBATIONS,
    AVERAGE: AVERAGES,
    ADAPT: ADAPTERS,
}


def catalog_of(part: type[Any]) -> Catalog[Any]:
    for catalog in ROLES.values():
        if catalog.is_part(part):
            return catalog
    raise InputError(
        f"the class {part.__name__} is no part. It must be a subclass of a method, a feature perturbation, a backbone, "
        'a benchmark, an average or an adapter, with a line `name = "..."` of its own.'
    )


def all_settings(cls: type[Any], part: Part) -> dict[str, Any]:
    """A spec that was stored before its part gained a setting ran with the old value, whatever the default is now."""
    return added_settings(cls) | part.settings | part.outside


def protocol_of(benchmark: Part) -> str:
    """Empty for the benchmark's own."""
    setting = declared(BENCHMARKS[benchmark.name]).get("protocol")
    return DOMAINBED if setting and setting.is_shipped and benchmark.settings.get("protocol") == DOMAINBED else ""


def build_splits(benchmark: Part) -> Splits:
    return splits_of(BENCHMARKS.build(benchmark), protocol_of(benchmark))


def pretrained_weights(backbone: Part) -> str | None:
    """The Hugging Face name or the file's checksum, or None for a random start."""
    setting = weights_setting(BACKBONES[backbone.name])
    return (setting and backbone.settings.get(setting.name)) or None


def with_random_start(backbone: Part) -> Part:
    setting = weights_setting(BACKBONES[backbone.name])
    return replace(backbone, settings=backbone.settings | {setting.name: None}) if setting else backbone


@contextmanager
def as_input_errors(where: str = "") -> Iterator[None]:
    """For what `models` raises, which knows nothing of the orchestrator."""
    with located(where) if where else nullcontext():
        try:
            yield
        except (NetworkError, WeightsError) as error:
            raise InputError(str(error)) from None


def described(backbone: Part, image_shape: tuple[int, int]) -> type[Backbone]:
    """The class that states this network's positions, traits and cost."""
    cls = BACKBONES[backbone.name]
    if not issubclass(cls, Family):
        return cls
    with as_input_errors():
        return cls.member(backbone.settings, image_shape)


def backbone_of(spec: RunSpec) -> type[Backbone]:
    return described(spec.backbone, BENCHMARKS[spec.benchmark.name].image_shape(spec.recipe.settings["image_size"]))


def build_backbone(spec: RunSpec, classes: int, normalisation: Normalisation, start: Path | None) -> Backbone:
    """`start` is the file of the spec's pretrained weights, or None where others will replace them."""
    setting = weights_setting(BACKBONES[spec.backbone.name])
    if not (setting and pretrained_weights(spec.backbone)):
        return BACKBONES.build_as(backbone_of(spec), spec.backbone, classes, normalisation)
    # Pretrained weights expect the normalisation that they were trained with.
    weights = {setting.name: start and str(start)}
    return BACKBONES.build_as(backbone_of(spec), spec.backbone, classes, IMAGENET, **weights)


def setting_owners() -> list[tuple[str, type[Any]]]:
    """Every class that can declare settings, with its role."""
    parts = [(role, cls) for role, catalog in ROLES.items() for cls in catalog.classes.values()]
    return [("recipe", Recipe), ("scoring", Scoring), ("fine-tuning", FineTuning), ("checkpoint", Checkpoint), *parts]
