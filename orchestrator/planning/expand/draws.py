"""A row's search space, and the settings of each of its draws."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.random import RandomState

from sdgbench.orchestrator.benchmarks.domainbed import seed_hash
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.common.distributions import Around, Choice, Distribution, LogUniform, Uniform
from sdgbench.orchestrator.planning.expand.resolve import Resolved
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, keys
from sdgbench.orchestrator.planning.sweep.owners import Owner, Slot
from sdgbench.orchestrator.planning.sweep.search import Drawn, Search
from sdgbench.orchestrator.registry.catalog import BENCHMARKS, METHODS
from sdgbench.orchestrator.runs import readouts
from sdgbench.orchestrator.spec import RunSpec

_DIGITS, _DOMAINBED_DIGITS = 3, 10  # the last ones of a float could differ between machines, and so a run's id
_GENERAL: dict[str, Distribution | None] = {"recipe.lr": Around(10), "recipe.weight_decay": Around(10)}


@dataclass(frozen=True)
class Space:
    drawn: tuple[Drawn, ...]
    usual: Resolved  # the row without a search
    seed: int

    @property
    def differs_by_seed(self) -> bool:
        """DomainBed draws anew for each of its trials."""
        return bool(self.usual.spec.protocol)

    def assignments(self, draw: int, training_seed: int) -> list[Assignment]:
        """None in draw 0. A setting's value does not depend on which others are drawn."""
        return [made for each in self.drawn if draw for made in each.assigned(self._value(each, draw, training_seed))]

    def usual_values(self) -> dict[str, object]:
        """What draw 0 has in place of the drawn values."""
        return {each.key: _in_effect(each.key, self.usual)[1] for each in self.drawn}

    def describe(self) -> str:
        return "; ".join(f"{each.key} {each.distribution.describe()}" for each in self.drawn)

    def _value(self, drawn: Drawn, draw: int, training_seed: int) -> object:
        distribution, (owner, usual) = drawn.distribution, _in_effect(drawn.key, self.usual)
        name = owner.key if owner else drawn.key
        if self.differs_by_seed:
            trial = (draw, training_seed, self.seed) if self.seed else (draw, training_seed)
            random = RandomState(seed_hash(seed_hash(*trial), distribution.name or name.removeprefix("recipe.")))
        else:
            random = RandomState(seed_hash(name, self.seed, draw))
        value = distribution.draw(random, usual)
        if isinstance(distribution, Choice):
            return value
        recipe = self.usual.spec.recipe.settings
        if distribution.of_steps and recipe.get("steps"):
            value *= recipe["steps"] / distribution.of_steps
        if owner and owner.setting.is_whole_number:
            whole = math.floor(value) if self.differs_by_seed else round(value)
            if name != "recipe.batch_size":
                return whole
            parts = recipe["accumulate"] * recipe.get("replicas", 1)
            return max(whole // parts, 1) * parts
        rounded = float(f"{value:.{_DOMAINBED_DIGITS if self.differs_by_seed else _DIGITS}g}")
        if isinstance(distribution, Uniform | LogUniform):
            return min(max(rounded, distribution.low), distribution.high)
        return rounded


def space_of(search: Search, usual: Resolved, stated: Sequence[Assignment]) -> Space:
    """The default space leaves out whatever is `stated`, since a row's name or a caption may rest on it."""
    base = search.space
    if base is None:
        fixed = {owner.slot for each in stated for owner in each.owners.values()}
        base = tuple(each for each in _default_space(usual.spec) if not _slots(each.key) & fixed)
    replaced = {slot for each in search.further for slot in _slots(each.key)}
    listed = [*(each for each in base if not _slots(each.key) & replaced), *search.further]
    return Space(tuple(each for each in listed if _can_draw(each, usual)), usual, search.seed or 0)


def _default_space(spec: RunSpec) -> list[Drawn]:
    method, where = METHODS[spec.method.name], f"the search space of {spec.method.name}"
    is_mnist = bool(spec.protocol) and getattr(BENCHMARKS[spec.benchmark.name], "is_mnist", False)
    own = method.domainbed_space(is_mnist) if spec.protocol else method.search_space
    if not isinstance(own, Mapping) or not all(isinstance(each, Distribution | None) for each in own.values()):
        raise InputError(
            f'{method.name}: search_space must map settings to distributions, as in {{"weight": Around(10)}}'
        )
    general = _domainbed_space(spec.benchmark.name, is_mnist) if spec.protocol else _GENERAL
    space = general | {key if "." in key else f"{method.name}.{key}": each for key, each in own.items()}
    # A subclass inherits the space, and need not take every setting.
    return [Drawn(key, each, where) for key, each in space.items() if each and key in keys()]


def _domainbed_space(benchmark: str, is_mnist: bool) -> dict[str, Distribution | None]:
    if is_mnist:
        return {"recipe.lr": LogUniform(10**-4.5, 10**-2.5), "recipe.batch_size": LogUniform(2**3, 2**9)}
    return {
        "recipe.lr": LogUniform(1e-5, 10**-3.5),
        "recipe.batch_size": LogUniform(2**3, 2 ** (5 if benchmark == "domainnet" else 5.5)),
        "recipe.weight_decay": LogUniform(1e-6, 1e-2),
        "recipe.dropout": Choice((0, 0.1, 0.5), name="resnet_dropout"),
    }


def _can_draw(drawn: Drawn, usual: Resolved) -> bool:
    """Not if the row's parts lack the setting, or if there is nothing to multiply."""
    owner, value = _in_effect(drawn.key, usual)
    if isinstance(drawn.distribution, Around):
        return isinstance(value, int | float) and not isinstance(value, bool) and value != 0
    return owner is not None


def _in_effect(key: str, resolved: Resolved) -> tuple[Owner | None, Any]:
    spec = resolved.spec
    parts = [("recipe", spec.recipe), ("fine-tuning", spec.fine_tuning), *spec.named_parts]
    for role, part in [*parts, *readouts.named_parts(resolved.readout)]:
        for owner in keys()[key]:
            if part and (owner.role, owner.part) == (role, part.name) and owner.setting.name in part.settings:
                return owner, part.settings[owner.setting.name]
    return None, None


def _slots(key: str) -> set[Slot]:
    return {owner.slot for owner in keys()[key]}
