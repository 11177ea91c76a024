"""One benchmark's part of an expanded sweep: its lines, and the runs and scores behind them."""

from dataclasses import dataclass, replace
from functools import cached_property

from sdgbench.orchestrator.benchmarks.base import Benchmark, Column
from sdgbench.orchestrator.benchmarks.splits import Splits
from sdgbench.orchestrator.evaluation.scores import SEARCH_VAL, SOURCE_VAL, Evaluation, ReadoutSpec
from sdgbench.orchestrator.layout.table import Rule
from sdgbench.orchestrator.planning.expand.checkpoint_rows import UNTRAINED, CheckpointRow
from sdgbench.orchestrator.planning.expand.resolve import Resolved
from sdgbench.orchestrator.planning.expand.search_candidates import Candidate, Candidates
from sdgbench.orchestrator.planning.expand.sources import Sources, heading, held_out_columns
from sdgbench.orchestrator.planning.expand.tuned_rows import TunedCandidates
from sdgbench.orchestrator.planning.expand.version_rows import VersionRow
from sdgbench.orchestrator.planning.sweep.assignments import Assignment
from sdgbench.orchestrator.planning.sweep.loading import Row
from sdgbench.orchestrator.planning.tables.shown_metric import evaluated_by, with_metric
from sdgbench.orchestrator.spec import Part, RunSpec


@dataclass(frozen=True, eq=False)
class Point:
    """One line of the table: a row at one point of the grid."""

    label: str
    row: Row
    values: dict[str, str]  # on each axis
    stated: list[Assignment]
    resolved: Resolved  # for the most sources that the table has; of the first candidate, if it has several
    candidates: Candidates | None = None  # None for a row of checkpoints
    version: VersionRow | None = None

    @property
    def is_searched(self) -> bool:
        return self.candidates is not None and len(self.candidates) > 1

    @property
    def tuned(self) -> TunedCandidates | None:
        """Of a row with `settings_from`."""
        return self.candidates if isinstance(self.candidates, TunedCandidates) else None

    def variants(self, sources: int) -> list["Point"]:
        """Itself at each point of its row's grid, or of the grid that it takes its settings from."""
        if not (self.candidates and (self.row.grid or self.tuned)):
            return [self]
        found = self.candidates.at_points(sources)
        return [replace(self, stated=stated, resolved=each) for stated, each in found if not each.impossible] or [self]


@dataclass(frozen=True)
class Block:
    """One benchmark's columns of the table."""

    splits: Splits
    scale: str
    source_sets: dict[str, Sources]  # those of each run, by their name with + between them
    holds_out: bool  # whether its columns are held-out domains
    seeds: list[int]
    points: list[Point]
    metric: str  # that takes the place of accuracy
    rule: Rule | None  # that the runs must serve
    stops_on_augmented: bool  # the file's rule decides that, so that no option changes which runs are stopped
    stated_benchmark: Part  # without what the scale adds

    @property
    def benchmark(self) -> Benchmark:
        return self.splits.benchmark

    @cached_property
    def sources(self) -> list[str]:
        return list(self.source_sets)

    @cached_property
    def most_sources(self) -> int:
        return max(map(len, self.source_sets.values()))

    @cached_property
    def variants(self) -> list[Point]:
        return [each for point in self.points for each in point.variants(self.most_sources)]

    def heading(self, source: str) -> str:
        return heading(self.splits, self.source_sets[source])

    def columns(self, further: bool = False) -> list[Column]:
        if self.holds_out:
            return [with_metric(column, self.metric) for column in held_out_columns(self.splits, self.source_sets)]
        more = self.benchmark.further_columns(self.sources) if further else []
        return [with_metric(column, self.metric) for column in [*self.benchmark.columns(self.sources), *more]]

    def candidates(self, point: Point, source: str, seed: int) -> list[Candidate]:
        """Empty for a single run that no rule needs more of than its own curve."""
        sources = self.source_sets[source]
        needs_more = point.is_searched or point.tuned or len(sources) > 1 or point.resolved.spec.protocol
        return point.candidates.of(sources, seed) if point.candidates and needs_more else []

    def awaited(self, point: Point, source: str, seed: int) -> str | None:
        """Why a row with `settings_from` has no run there yet."""
        if point.tuned is None or self.candidates(point, source, seed):
            return None
        winner = point.tuned.winner(self.source_sets[source], seed)
        return winner if isinstance(winner, str) else "the best candidate cannot exist with this row's changes"

    def obstacle(self, point: Point, source: str) -> str | None:
        return self._resolved(point, source).impossible

    def _resolved(self, point: Point, source: str) -> Resolved:
        count = len(self.source_sets[source])
        if count == self.most_sources or point.candidates is None:
            return point.resolved
        return first_possible(point.candidates, count)[1]

    @cached_property
    def _specs(self) -> dict[Point, dict[tuple[int, str], RunSpec]]:
        """Made once, since each spec hashes itself."""
        return {
            point: self._checkpoint_specs(point) if point.row.checkpoints else self._trained_specs(point)
            for point in self.points
            if not point.resolved.impossible
        }

    def _trained_specs(self, point: Point) -> dict[tuple[int, str], RunSpec]:
        possible = {name: each.spec for name in self.sources if not (each := self._resolved(point, name)).impossible}
        specs = {
            (seed, name): spec.on(self.source_sets[name], seed)
            for seed in self.seeds
            for name, spec in possible.items()
        }
        if point.tuned:
            specs |= {(seed, name): each.spec for seed, name in specs for each in self.candidates(point, name, seed)}
        return specs

    def checkpoint_row(self, point: Point) -> CheckpointRow:
        own = point.stated[point.stated.index(UNTRAINED) :]
        return CheckpointRow(point.resolved.spec, point.row.checkpoints, own, self.splits)

    def _checkpoint_specs(self, point: Point) -> dict[tuple[int, str], RunSpec]:
        return self.checkpoint_row(point).specs(self.source_sets, self.seeds)

    def specs(self, point: Point) -> dict[tuple[int, str], RunSpec]:
        """By seed and source; none if the point is impossible. Of the first candidate, if it has several.

        Where a winner is `awaited`, the spec only holds its place.
        """
        return self._specs.get(point, {})

    def evaluations(self, point: Point, source: str) -> list[Evaluation]:
        return self.evaluations_of(point, point.resolved, self.source_sets[source])

    @cached_property
    def is_grid(self) -> bool:
        return any(point.values for point in self.points)

    def validation(self, point: Point) -> str:
        """The domain by whose scores it is chosen."""
        return SEARCH_VAL if self.benchmark.has_search_set and (point.is_searched or self.is_grid) else SOURCE_VAL

    def evaluations_of(self, point: Point, resolved: Resolved, sources: Sources) -> list[Evaluation]:
        validation = self.validation(point)
        if (key := (sources, resolved.scoring.eval_images, resolved.readout, validation)) not in self._evaluations:
            own = self.splits.evaluations(sources, resolved.scoring.eval_images)
            if validation != SOURCE_VAL:
                own += [each._replace(domain=validation) for each in own if each.domain == SOURCE_VAL]
            if self.rule == "augmented-val":
                own += [each.augmented for each in own if each.domain == validation]
            self._evaluations[key] = [evaluated_by(each, self.metric).of(resolved.readout) for each in own]
        return self._evaluations[key]

    @cached_property
    def _evaluations(self) -> dict[tuple[Sources, int | None, ReadoutSpec, str], list[Evaluation]]:
        return {}


def first_possible(candidates: Candidates, sources: int) -> tuple[list[Assignment], Resolved]:
    found = candidates.at_points(sources)
    return next((each for each in found if not each[1].impossible), found[0])
