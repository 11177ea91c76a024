"""Rows with `settings_from`: in each cell, the winner of another row's search, with the row's own changes.

Planning reads no store. Whoever has one passes a `Judge`, and without one no search has a winner yet.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Protocol

from sdgbench.orchestrator.errors import InputError, choose
from sdgbench.orchestrator.layout.table import Rule, default_rule
from sdgbench.orchestrator.planning.expand.search_candidates import Candidate, Candidates, Resolver
from sdgbench.orchestrator.planning.expand.sources import Sources
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, reached
from sdgbench.orchestrator.registry.versions import Version
from sdgbench.orchestrator.spec import Part, RunSpec

if TYPE_CHECKING:
    from sdgbench.orchestrator.planning.expand.block import Block, Point
    from sdgbench.orchestrator.planning.expand.expansion import Expansion

UNFINISHED = "some of its runs have not finished"


class Judge(Protocol):
    @property
    def select(self) -> Rule | None:
        """The rule that the user asked for. It chooses what figures show, and never what rows inherit."""

    @property
    def versions(self) -> list[Version]:
        """The store's, for rows with `version`."""

    def winner(self, expansion: "Expansion", row: str, first: RunSpec, rule: Rule) -> int | str:
        """The winner's place among the row's candidates that begin with `first`, or why there is none."""


@dataclass(frozen=True)
class Origin:
    """A line whose winners are wanted."""

    expansion: "Expansion"
    block: "Block"
    point: "Point"

    @classmethod
    def find(cls, expansion: "Expansion", row: str, values: dict[str, str], benchmark: Part) -> "Origin":
        """Of a row with several lines, the one that agrees with `values` on the axes that both have."""
        name = expansion.sweep.name
        block = next((b for b in expansion.blocks if b.stated_benchmark == benchmark), None)
        if block is None:
            raise InputError(f"{name} has another benchmark than this sweep, or other settings of {benchmark.name}")
        trained = [point for point in block.points if point.candidates]
        names = dict.fromkeys(each for point in trained for each in (point.row.name, point.label) if each)
        row = choose(f"row of {name} with settings of its own", row, names)
        named = [point for point in trained if row in (point.row.name, point.label)]
        agreeing = [p for p in named if all(values.get(axis, value) == value for axis, value in p.values.items())]
        if len(named) > 1 and len(agreeing) != 1:
            raise InputError(f"{row} has {len(named)} lines in {name}. Name one, such as {named[0].label!r}.")
        return cls(expansion, block, (agreeing or named)[0])

    def require(self, source_sets: list[Sources]) -> None:
        if lacking := [each for each in source_sets if each not in self.block.source_sets.values()]:
            raise InputError(
                f"{self.expansion.sweep.name} does not train on {'+'.join(lacking[0])}, so it has no winner there. "
                "Give both sweeps the same `source`."
            )

    @property
    def rule(self) -> Rule:
        """Its own, which no --select replaces."""
        return self.point.row.select or self.expansion.sweep.select or default_rule(self.point.resolved.spec.protocol)

    def winner(self, judge: Judge | None, sources: Sources, seed: int, rule: Rule) -> Candidate | str:
        """Or why there is none."""
        assert self.point.candidates is not None
        candidates = self.point.candidates.of(sources, seed)
        if not candidates:
            return "none of its candidates can exist"
        if not self.point.is_searched:
            return candidates[0]
        first = self.block.specs(self.point)[seed, "+".join(sources)]
        found = judge.winner(self.expansion, self.point.label, first, rule) if judge else UNFINISHED
        return found if isinstance(found, str) else candidates[found]


class TunedCandidates(Candidates):
    """One for each set of sources and seed, or none while the search has no winner there."""

    def __init__(
        self,
        origin: Origin,
        judge: Judge | None,
        shared: list[Assignment],
        own: list[Assignment],
        overrides: list[Assignment],
        resolver: Resolver,
    ) -> None:
        """The winner's settings replace the `shared` ones, and the row's `own` replace the winner's."""
        super().__init__(shared + own, {}, overrides, None, resolver)
        assert origin.point.candidates is not None
        self.origin, self._shared, self._own = origin, shared, own + overrides
        self.points = [(values, self._with(stated)) for values, stated in origin.point.candidates.points]
        self.winner: Callable[[Sources, int], Candidate | str] = cache(
            lambda sources, seed: origin.winner(judge, sources, seed, origin.rule)
        )

    def __len__(self) -> int:
        return 1

    def inherited(self, stated: list[Assignment]) -> list[Assignment]:
        """Those that only the other row or its sweep states."""
        return [each for each in stated if each not in self._shared and each not in self._own]

    def _with(self, stated: list[Assignment]) -> list[Assignment]:
        return [*self._shared, *self.inherited(stated), *self._own]

    def _of(self, sources: Sources, seed: int) -> list[Candidate]:
        if isinstance(winner := self.winner(sources, seed), str):
            return []
        changed = {setting for each in self._own for setting in reached(each.key)}
        kept = {key: value for key, value in winner.settings.items() if not reached(key) & changed}
        alone = Candidates(self._with(winner.stated), {}, [], None, self._resolver)
        return [replace(each, draw=winner.draw, settings=kept) for each in alone.of(sources, seed)]
