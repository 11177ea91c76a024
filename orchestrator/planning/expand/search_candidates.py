"""A row's search space, its draws, and the runs among which its cells choose."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from numpy.random import RandomState

from sdgbench.orchestrator.benchmarks.domainbed import seed_hash
from sdgbench.orchestrator.data.augmented import FOLDS
from sdgbench.orchestrator.errors import InputError, located
from sdgbench.orchestrator.methods.common.distributions import Around, Choice, Distribution, LogUniform, Uniform
from sdgbench.orchestrator.planning.expand.resolve import Resolved
from sdgbench.orchestrator.planning.expand.sources import Sources
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, assign, keys
from sdgbench.orchestrator.planning.sweep.loading import Axis
from sdgbench.orchestrator.planning.sweep.owners import Owner, Slot
from sdgbench.orchestrator.planning.sweep.search_block import Drawn, Search
from sdgbench.orchestrator.registry.catalog import BENCHMARKS, METHODS
from sdgbench.orchestrator.runs import readouts
from sdgbench.orchestrator.spec import RunSpec, as_text

Resolver = Callable[[list[Assignment], int], Resolved]  # from what is stated, for a count of sources
_SMOKE_DRAWS = 2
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
        return {key: value for key, (_, value) in self._defaults.items()}

    def describe(self) -> str:
        return "; ".join(f"{each.key} {each.distribution.describe()}" for each in self.drawn)

    @cached_property
    def _defaults(self) -> dict[str, tuple[Owner | None, Any]]:
        return {each.key: _in_effect(each.key, self.usual) for each in self.drawn}

    def _value(self, drawn: Drawn, draw: int, training_seed: int) -> object:
        distribution, (owner, usual) = drawn.distribution, self._defaults[drawn.key]
        name = owner.key if owner else drawn.key
        if self.differs_by_seed:
            trial = (draw, training_seed, self.seed) if self.seed else (draw, training_seed)
            seed = seed_hash(seed_hash(*trial), distribution.name or name.removeprefix("recipe."))
        else:
            seed = seed_hash(name, self.seed, draw)
        is_range = type(distribution) in (Uniform, LogUniform)
        value = _from_range(distribution, seed) if is_range else _draw(distribution, seed, usual)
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


class _Generators(threading.local):
    def __init__(self) -> None:
        self.random = RandomState(0)  # seeded for each value, since making one takes ten times as long


_GENERATORS = _Generators()


def _draw(distribution: Distribution, seed: int, usual: object) -> Any:
    _GENERATORS.random.seed(seed)
    return distribution.draw(_GENERATORS.random, usual)


@lru_cache(maxsize=4096)
def _from_range(distribution: Distribution, seed: int) -> Any:
    """Every row of a search draws the same for the recipe."""
    return _draw(distribution, seed, None)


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


@dataclass(frozen=True)
class Candidate:
    draw: int
    settings: dict[str, str]  # those of the row's grid and the drawn ones
    stated: list[Assignment]
    resolved: Resolved
    spec: RunSpec
    # Runs that stand in for it during selection.
    leaving_one_out: Callable[[], Iterator[tuple[str, RunSpec]]]
    on_fold: dict[str, RunSpec]

    @cached_property
    def without_source(self) -> dict[str, RunSpec]:
        """By the source that each leaves out. They outnumber the candidates, and most plans train none."""
        return dict(self.leaving_one_out())


class Candidates:
    """Every point of a row's grid, with every draw of its search."""

    def __init__(
        self,
        before: list[Assignment],
        grid: dict[str, Axis],
        after: list[Assignment],
        search: Search | None,
        resolver: Resolver,
    ) -> None:
        """The grid's assignments go between the others."""
        self.search, self._resolver = search, resolver
        points = [dict(zip(grid, labels, strict=True)) for labels in product(*grid.values())]
        self.points = [
            (values, [*before, *(each for axis, label in values.items() for each in grid[axis][label]), *after])
            for values in points
        ]
        self._draws = (search.draws or 1) if search else 1
        self._resolved = cache(self._resolve)
        self._stated = cache(self._state)
        self._settings = cache(self._varied)
        self.space = cache(self._space)
        self.of = cache(self._of)

    def __len__(self) -> int:
        return len(self.points) * self._draws

    def at_points(self, sources: int) -> list[tuple[list[Assignment], Resolved]]:
        """Draw 0 at each point."""
        return [(stated, self._resolved(point, 0, 0, sources, "")) for point, (_, stated) in enumerate(self.points)]

    def _of(self, sources: Sources, seed: int) -> list[Candidate]:
        """In the order of their draws. Those that cannot exist are left out, and equal ones count once."""
        found: dict[tuple[str, str], Candidate] = {}
        for draw, point in product(range(self._draws), range(len(self.points))):
            key = point, draw, seed if draw and self.space(point, len(sources)).differs_by_seed else 0
            if (resolved := self._resolved(*key, len(sources), "")).impossible:
                continue
            stated, settings = self._stated(*key, len(sources)), self._settings(*key, len(sources))
            spec, stand_ins = resolved.spec.on(sources, seed), partial(self._without_a_source, key, sources, seed)
            has_folds = len(self) > 1 and spec.recipe.settings["augmented"] == "all"
            folds = {
                fold: self._resolved(*key, len(sources), fold).spec.on(sources, seed) for fold in FOLDS if has_folds
            }
            candidate = Candidate(draw, settings, stated, resolved, spec, stand_ins, folds)
            found.setdefault((spec.id, resolved.readout.key), candidate)
        return list(found.values())

    def _without_a_source(
        self, key: tuple[int, int, int], sources: Sources, seed: int
    ) -> Iterator[tuple[str, RunSpec]]:
        if len(sources) < 2:
            return
        try:
            fewer = self._resolved(*key, len(sources), "", fewer=True)
        except InputError:  # as when `accumulate` cannot cut the larger share; only one rule needs these runs
            return
        for left in () if fewer.impossible else sources:
            yield left, fewer.spec.on(tuple(name for name in sources if name != left), seed)

    def _space(self, point: int, sources: int) -> Space:
        stated = self.points[point][1]
        return space_of(self.search or Search(""), self._resolved(point, 0, 0, sources, ""), stated)

    def _state(self, point: int, draw: int, seed: int, sources: int) -> list[Assignment]:
        stated = self.points[point][1]
        return stated + self.space(point, sources).assignments(draw, seed) if draw else stated

    def _varied(self, point: int, draw: int, seed: int, sources: int) -> dict[str, str]:
        values, own = self.points[point]
        drawn = {each.key: each.value for each in self._stated(point, draw, seed, sources)[len(own) :]}
        drawn = drawn or self.space(point, sources).usual_values()
        return values | {name: as_text(value) for name, value in drawn.items() if name not in values}

    def _resolve(self, point: int, draw: int, seed: int, sources: int, fold: str, fewer: bool = False) -> Resolved:
        if not draw:
            return self._resolver(self.points[point][1] + _on_fold(fold), sources - fewer)
        with located(f"draw {draw}"):
            return self._resolver(self._stated(point, draw, seed, sources) + _on_fold(fold), sources - fewer)


def checked(search: Search | None, scale: str, fixed: Sequence[Assignment]) -> Search | None:
    """A row's search as it is carried out. `fixed` are the values that labels or captions name."""
    if search is None or search.is_off:
        return None
    drawn = [*(search.space or ()), *search.further]
    if search.draws is None and (drawn or not search.early_stopping):
        raise InputError(f"{search.where}: say how many candidates the search has, as in `draws: 20`")
    for each in drawn:
        slots = {owner.slot for owner in keys()[each.key]}
        if clash := next((a for a in fixed if any(owner.slot in slots for owner in a.owners.values())), None):
            raise InputError(f"{clash.where}: {clash.key} clashes with the search, which draws it ({each.where})")
    return search.with_settings({"draws": min(search.draws or 1, _SMOKE_DRAWS)}) if scale == "smoke" else search


def _on_fold(fold: str) -> list[Assignment]:
    return assign("recipe.augmented", fold, "a fold of augmented validation", Path()) if fold else []
