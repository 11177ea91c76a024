"""The runs among which one line of a table chooses, for each set of sources and seed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

from sdgbench.orchestrator.data.augmented import FOLDS
from sdgbench.orchestrator.errors import InputError, located
from sdgbench.orchestrator.planning.expand.draws import Space, space_of
from sdgbench.orchestrator.planning.expand.resolve import Resolved
from sdgbench.orchestrator.planning.expand.sources import Sources
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, assign, keys
from sdgbench.orchestrator.planning.sweep.loading import Axis
from sdgbench.orchestrator.planning.sweep.search import Search
from sdgbench.orchestrator.spec import RunSpec, as_text

Resolver = Callable[[list[Assignment], int], Resolved]  # from what is stated, for a count of sources
_SMOKE_DRAWS = 2


@dataclass(frozen=True)
class Candidate:
    draw: int
    settings: dict[str, str]  # those of the row's grid and the drawn ones
    stated: list[Assignment]
    resolved: Resolved
    spec: RunSpec
    # Runs that stand in for it during selection. The first are by the source that each leaves out.
    without_source: dict[str, RunSpec]
    on_fold: dict[str, RunSpec]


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
            stated, (values, own) = self._stated(*key, len(sources)), self.points[point]
            drawn = {each.key: each.value for each in stated[len(own) :]}
            drawn = drawn or self.space(point, len(sources)).usual_values()
            settings = values | {name: as_text(value) for name, value in drawn.items() if name not in values}
            spec, stand_ins = resolved.spec.on(sources, seed), dict(self._without_a_source(key, sources, seed))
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
