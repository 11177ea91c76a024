"""A sweep, at a scale and with its overrides, as resolved specs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.errors import InputError, choose, fold, located
from sdgbench.orchestrator.layout.table import Rule
from sdgbench.orchestrator.planning.expand.block import Block, Point, first_possible
from sdgbench.orchestrator.planning.expand.checkpoint_rows import UNTRAINED, as_checkpoint
from sdgbench.orchestrator.planning.expand.defaults import Defaults
from sdgbench.orchestrator.planning.expand.resolve import Resolved, benchmark_part, last, required
from sdgbench.orchestrator.planning.expand.search_candidates import Candidates, checked
from sdgbench.orchestrator.planning.expand.sources import Sources, stated_sources
from sdgbench.orchestrator.planning.expand.tuned_rows import Judge, Origin, TunedCandidates
from sdgbench.orchestrator.planning.expand.version_rows import VersionRow
from sdgbench.orchestrator.planning.sweep.assignments import Assignment
from sdgbench.orchestrator.planning.sweep.loading import SEED_COUNT, Row, Sweep, load
from sdgbench.orchestrator.planning.sweep.overrides import Overrides
from sdgbench.orchestrator.planning.tables.shown_metric import shared_metric
from sdgbench.orchestrator.registry.accepted import as_accepted
from sdgbench.orchestrator.registry.catalog import BENCHMARKS, build_splits
from sdgbench.orchestrator.registry.plugins import ACCEPTED
from sdgbench.orchestrator.registry.settings import declared
from sdgbench.orchestrator.spec import Part

MOST_RUNS = 100_000
_NOT_ROWS = ("benchmark", "source", "seed")  # these axes make columns and repeats


class Expansion:
    def __init__(
        self,
        sweep: Sweep,
        scale: str | None,
        seeds: int | list[int] | None,
        options: Sequence[str],
        select: Rule | None = None,
        folder: Path = Path(),
        judge: Judge | None = None,
    ) -> None:
        """`seeds` is their number, or those that a stored launch has gathered."""
        self.judge, self._given = judge, sweep
        self._origins: dict[str | None, Expansion] = {}
        self._rule = select or sweep.select
        self.overrides = Overrides(options, sweep.axes, folder)
        self._scale = sweep.scale if scale is None else scale
        if sweep.at_scale or any(row.at_scale for row in sweep.rows):
            first = next(iter((sweep.axes | self.overrides.axes).get("benchmark", {"": []}).values()))
            sweep = sweep.at(self._scale_of(sweep.assignments + first + self.overrides.assignments, sweep.name)[1])
        self.sweep = self.overrides.applied_to(sweep)
        self.rows = sweep.rows or [Row("")]
        self.names_seeds = not isinstance(seeds, int) and "seed" in self.sweep.axes
        self._seeds = self._chosen_seeds(seeds)
        self._axes = {name: axis for name, axis in self.sweep.axes.items() if name not in _NOT_ROWS}
        self._refuse_too_many(1)
        self.blocks = [self._block(choice) for choice in self.sweep.axes.get("benchmark", {"": []}).values()]
        self.size = self._refuse_too_many(sum(len(block.sources) for block in self.blocks))
        if len(scales := {block.scale for block in self.blocks}) > 1:
            raise InputError(f"{sweep.name} would mix the scales {' and '.join(sorted(scales))}. Choose a --scale.")
        _refuse_other_sources_alone(sweep.name, self.blocks)

    @property
    def rests_on_winners(self) -> bool:
        """Whether a `Judge` has a say in it."""
        return bool(self._origins) or any(row.version for row in self.rows)

    def origin(self, sweep: str | None, row: str, values: dict[str, str], benchmark: Part, scale: str) -> Origin:
        """A row of another sweep or of this one, at this one's scale, seeds and overrides."""
        if sweep not in self._origins:
            given = load(sweep) if sweep else self._given
            rows = [each for each in given.rows if not each.settings_from]
            if given.rows and not rows:
                raise InputError(f"no row of {given.name} has settings of its own. Name the `sweep` of the search.")
            alone = replace(given, rows=rows, baseline=None, table=None, figure=None)
            options = self.overrides.without_other_axes(given)
            self._origins[sweep] = Expansion(alone, scale, self._seeds, options, folder=self.overrides.folder)
        return Origin.find(self._origins[sweep], row, values, benchmark)

    def _refuse_too_many(self, sources: int) -> int:
        count = (
            sources
            * sum(map(self._candidate_count, self.rows))
            * len(self._seeds)
            * math.prod(map(len, self._axes.values()))
        )
        if count > MOST_RUNS:
            raise InputError(f"{self.sweep.name} has {count:,} runs or more; a sweep may have {MOST_RUNS:,}")
        return count

    def _candidate_count(self, row: Row) -> int:
        search = self.overrides.search_of(self.sweep, row)
        draws = search.draws if search and not (search.is_off or row.cited or row.checkpoints) else None
        return (draws or 1) * math.prod(map(len, row.grid.values()))

    @property
    def declared_scale(self) -> str:
        """The one that the sweep has without --scale."""
        scales = self.blocks[0].benchmark.scales
        return next((name for name in scales if fold(name) == fold(self.sweep.scale or name)), str(self.sweep.scale))

    def _chosen_seeds(self, count: int | list[int] | None) -> list[int]:
        if isinstance(count, list):
            return count
        if count is not None and "seed" in self.overrides.axes:
            raise InputError("--seeds and --set seed=... both give the seeds. Keep one.")
        if self.names_seeds:
            return sorted(map(int, self.sweep.axes["seed"]))
        return list(range(self.sweep.seeds if count is None else SEED_COUNT.parse(count)))

    def _scale_of(self, stated: list[Assignment], sweep: str) -> tuple[type[Benchmark], str]:
        cls = BENCHMARKS[required("benchmark", stated, sweep)]
        if self._scale is None:
            return cls, next(iter(cls.scales))
        return cls, choose(f"scale of {cls.name}", self._scale, cls.scales)

    def _block(self, choice: list[Assignment]) -> Block:
        name, shared, overrides = self.sweep.name, self.sweep.assignments + choice, self.overrides.assignments
        cls, scale = self._scale_of(shared + overrides, name)
        defaults, lines = Defaults(cls, scale, name), list(self._lines())
        if not lines:
            raise InputError(f"{name} has no run that can exist: every row is cited")
        benchmark = benchmark_part(shared + lines[0][2] + lines[0][0].stated + overrides, name)
        splits = build_splits(benchmark)
        source_sets, holds_out = stated_sources(splits, self.sweep.axes.get("source"))
        most = max(map(len, source_sets))

        data_id = splits.data_id

        def as_written(stated: list[Assignment], sources: int) -> Resolved:
            found = defaults.resolve(stated, sources)
            if not data_id:
                return found
            return replace(found, spec=replace(found.spec, benchmark=replace(found.spec.benchmark, data=data_id)))

        def current(stated: list[Assignment], sources: int) -> Resolved:
            found = as_written(stated, sources)
            return replace(found, spec=as_accepted(found.spec, sources, ACCEPTED)) if ACCEPTED else found

        points = []
        for row, values, varied in lines:
            version = None
            if row.version:
                stored = self.judge.versions if self.judge else None
                version = VersionRow(row.version, stored, as_written, varied + row.stated, scale)
            resolver = version.resolve if version else current
            before = shared + varied + row.assignments
            candidates: Candidates | None = None
            if row.checkpoints:
                stated = before + overrides
                result = as_checkpoint(resolver(stated, 1), row.checkpoints, stated)
            elif wanted := row.settings_from:
                with located(wanted.where):
                    origin = self.origin(wanted.sweep, wanted.row, values, benchmark, scale)
                    origin.require(source_sets)
                candidates = TunedCandidates(origin, self.judge, shared, varied + row.assignments, overrides, resolver)
                stated, result = first_possible(candidates, most)
            else:
                search = checked(self.overrides.search_of(self.sweep, row), scale, varied + overrides)
                candidates = Candidates(before, row.grid, overrides, search, resolver)
                stated, result = first_possible(candidates, most)
            label = ", ".join(filter(None, [row.name, *(f"{axis}={value}" for axis, value in values.items())]))
            points.append(Point(label or result.spec.method.name, row, values, stated, result, candidates, version))
        _refuse_untrue_labels(name, points)
        if overrides and self.sweep.rows:
            plain = []
            # A file may be incomplete without its overrides, and then has no rows of its own to compare with.
            with suppress(InputError):
                plain = [current(point.stated[: -len(overrides)], most) for point in points]
            _refuse_merged_rows(name, points, plain, overrides)

        with located(name):
            metric = shared_metric(splits.benchmark, {point.resolved.scoring.metric for point in points})
            _refuse_unserved(splits.benchmark, source_sets, points, self._rule)
        named = {"+".join(sources): sources for sources in source_sets}
        return Block(
            splits,
            scale,
            named,
            holds_out,
            self._seeds,
            points,
            metric,
            self._rule,
            self.sweep.select == "augmented-val",
            benchmark,
        )

    def _lines(self) -> Iterator[tuple[Row, dict[str, str], list[Assignment]]]:
        for row in self.rows:
            if row.checkpoints:  # no axis applies to it
                yield row, {}, [UNTRAINED]
            for labels in [] if row.cited or row.checkpoints else product(*self._axes.values()):
                values = dict(zip(self._axes, labels, strict=True))
                yield row, values, [each for axis, label in values.items() for each in self._axes[axis][label]]


def _refuse_other_sources_alone(sweep: str, blocks: list[Block]) -> None:
    """A table whose only rows are checkpoints, none of which was trained on one of its sources, would be empty."""
    possible = [(block, point) for block in blocks for point in block.points if not point.resolved.impossible]
    if all(point.row.checkpoints and not block.specs(point) for block, point in possible):
        block, point = possible[0]
        file, source = next(iter(block.checkpoint_row(point).trained_on(block.sources).items()))
        raise InputError(
            f"{file} was trained on {source}, and {sweep} has only the source {' or '.join(block.sources)}. "
            f"Write `source: {source}`."
        )


def _refuse_unserved(benchmark: Benchmark, source_sets: list[Sources], points: list[Point], rule: Rule | None) -> None:
    if not benchmark.has_source_val and (rule == "augmented-val" or any(point.is_searched for point in points)):
        cure = " Hold one out, as with `held_out: 5000`." * ("held_out" in declared(type(benchmark)))
        raise InputError(f"{benchmark.name} has no source validation set to choose by.{cure}")
    if rule == "augmented-val" and benchmark.task != "classification":
        raise InputError(f"augmented-val is for classification, and {benchmark.name} is a {benchmark.task} task")
    if rule == "leave-one-out" and min(map(len, source_sets)) < 2:
        raise InputError("the rule leave-one-out validates on each source in turn, so a run needs two or more")


def _refuse_untrue_labels(sweep: str, points: list[Point]) -> None:
    if all(point.resolved.impossible for point in points):
        raise InputError(f"{sweep} has no run that can exist: {points[0].resolved.impossible}")
    # Rows may have the ids of several versions of a plugin's benchmark.
    first, *others = (point.resolved.spec.benchmark for point in points)
    if any((each.name, each.settings, each.outside) != (first.name, first.settings, first.outside) for each in others):
        raise InputError(f"{sweep}: all rows share the benchmark's settings; state them above the rows and the grid")
    perturbed = {point.row.name for point in points if point.resolved.spec.features or point.row.grid}
    for point in points:
        if point.row.name not in perturbed and (feature := last("feature", point.row.assignments)):
            raise InputError(
                f"{feature.where}: no route of the row {point.row.name!r} applies its feature perturbation. "
                "That takes `method: cperb` with the route F or IF."
            )


def _refuse_merged_rows(sweep: str, points: list[Point], plain: list[Resolved], overrides: list[Assignment]) -> None:
    """`--set feature=dsu` would make Table V's eight splits one run under eight names."""
    first: dict[str, tuple[Point, Resolved]] = {}
    for point, before in zip(points, plain, strict=False):
        twin, twin_before = first.setdefault(point.resolved.spec.id, (point, before))
        if twin.row != point.row and twin_before.spec.id != before.spec.id:
            options = " ".join(dict.fromkeys(override.where for override in overrides))
            raise InputError(
                f"{options} would make the rows {twin.label!r} and {point.label!r} of {sweep} the same runs"
            )
