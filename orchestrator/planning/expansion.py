"""A sweep, at a scale and with its overrides, as resolved specs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path

from sdgbench.orchestrator.benchmarks.base import Benchmark, Column, Settings
from sdgbench.orchestrator.errors import InputError, choose, fold, located
from sdgbench.orchestrator.evaluation.scores import Evaluation, ReadoutSpec
from sdgbench.orchestrator.planning.assignments import Assignment, assign
from sdgbench.orchestrator.planning.backbone_recipes import adapted
from sdgbench.orchestrator.planning.catalog import BACKBONES, BENCHMARKS, METHODS
from sdgbench.orchestrator.planning.checkpoint_rows import UNTRAINED, CheckpointRow, as_checkpoint
from sdgbench.orchestrator.planning.overrides import Overrides
from sdgbench.orchestrator.planning.resolve import Resolved, last, required, resolve
from sdgbench.orchestrator.planning.shown_metric import evaluated_by, shared_metric, with_metric
from sdgbench.orchestrator.planning.spec import RunSpec
from sdgbench.orchestrator.planning.subclasses import presets
from sdgbench.orchestrator.planning.sweep import SEED_COUNT, Axis, Row, Sweep
from sdgbench.orchestrator.recipe import Scoring

MOST_RUNS = 100_000
_NOT_ROWS = ("benchmark", "source", "seed")  # these axes make columns and repeats


@dataclass(frozen=True, eq=False)
class Point:
    """One line of the table: a row at one point of the grid."""

    label: str
    row: Row
    values: dict[str, str]  # on each axis
    stated: list[Assignment]
    resolved: Resolved


@dataclass(frozen=True)
class Block:
    """One benchmark's columns of the table."""

    benchmark: Benchmark
    scale: str
    sources: list[str]
    seeds: list[int]
    points: list[Point]
    metric: str  # that takes the place of accuracy

    def columns(self, further: bool = False) -> list[Column]:
        more = self.benchmark.further_columns(self.sources) if further else []
        return [with_metric(column, self.metric) for column in [*self.benchmark.columns(self.sources), *more]]

    @cached_property
    def _specs(self) -> dict[Point, dict[tuple[int, str], RunSpec]]:
        """Made once, since each spec hashes itself."""
        pairs = list(product(self.seeds, self.sources))
        return {
            point: self._checkpoint_specs(point)
            if point.row.checkpoints
            else {(seed, source): replace(point.resolved.spec, seed=seed, source=source) for seed, source in pairs}
            for point in self.points
            if not point.resolved.impossible
        }

    def _checkpoint_specs(self, point: Point) -> dict[tuple[int, str], RunSpec]:
        own = point.stated[point.stated.index(UNTRAINED) :]
        row = CheckpointRow(point.resolved.spec, point.row.checkpoints, own, self.benchmark)
        return row.specs(self.sources, self.seeds)

    def specs(self, point: Point) -> dict[tuple[int, str], RunSpec]:
        """By seed and source; none if the point is impossible."""
        return self._specs.get(point, {})

    @cached_property
    def _evaluations(self) -> dict[tuple[str, Scoring, ReadoutSpec], list[Evaluation]]:
        scorings = {(point.resolved.scoring, point.resolved.readout) for point in self.points}
        return {
            (source, scoring, readout): [
                evaluated_by(evaluation, self.metric).of(readout)
                for evaluation in self.benchmark.evaluations(source, scoring.eval_images)
            ]
            for source, (scoring, readout) in product(self.sources, scorings)
        }

    def evaluations(self, point: Point, source: str) -> list[Evaluation]:
        return self._evaluations[source, point.resolved.scoring, point.resolved.readout]


class Expansion:
    def __init__(self, sweep: Sweep, scale: str | None, seeds: int | None, options: Sequence[str]) -> None:
        self.overrides = Overrides(options, sweep.axes)
        self.sweep = self.overrides.applied_to(sweep)
        self.rows = sweep.rows or [Row("")]
        self._scale = sweep.scale if scale is None else scale
        self.names_seeds = seeds is None and "seed" in self.sweep.axes
        self._seeds = self._chosen_seeds(seeds)
        self._axes = {name: axis for name, axis in self.sweep.axes.items() if name not in _NOT_ROWS}
        self._refuse_too_many(1)
        self.blocks = [self._block(choice) for choice in self.sweep.axes.get("benchmark", {"": []}).values()]
        self.size = self._refuse_too_many(sum(len(block.sources) for block in self.blocks))
        if len(scales := {block.scale for block in self.blocks}) > 1:
            raise InputError(f"{sweep.name} would mix the scales {' and '.join(sorted(scales))}. Choose a --scale.")

    def _refuse_too_many(self, sources: int) -> int:
        count = sources * len(self.rows) * len(self._seeds) * math.prod(map(len, self._axes.values()))
        if count > MOST_RUNS:
            raise InputError(f"{self.sweep.name} has {count:,} runs or more; a sweep may have {MOST_RUNS:,}")
        return count

    def _chosen_seeds(self, count: int | None) -> list[int]:
        if count is not None and "seed" in self.overrides.axes:
            raise InputError("--seeds and --set seed=... both give the seeds. Keep one.")
        if self.names_seeds:
            return sorted(map(int, self.sweep.axes["seed"]))
        return list(range(self.sweep.seeds if count is None else SEED_COUNT.parse(count)))

    def _block(self, choice: list[Assignment]) -> Block:
        name, shared, overrides = self.sweep.name, self.sweep.assignments + choice, self.overrides.assignments
        cls = BENCHMARKS[required("benchmark", shared + overrides, name)]
        scale = (
            next(iter(cls.scales)) if self._scale is None else choose(f"scale of {cls.name}", self._scale, cls.scales)
        )
        common = _assigned(cls, cls.recipe) + _assigned(cls, cls.scales[scale])
        recipe_for = cache(partial(_recipe, cls, scale, common))
        presets_for = cache(partial(_presets, cls.name, scale))

        def resolved(stated: list[Assignment]) -> Resolved:
            recipe = adapted(cls, recipe_for(required("backbone", common + stated, name)), stated, name)
            return resolve(recipe + presets_for(required("method", stated, name)) + stated, name)

        points = []
        for row, values, varied in self._lines():
            stated = shared + varied + row.assignments + overrides
            result = as_checkpoint(resolved(stated), row.checkpoints, stated) if row.checkpoints else resolved(stated)
            label = ", ".join(filter(None, [row.name, *(f"{axis}={value}" for axis, value in values.items())]))
            points.append(Point(label or result.spec.method.name, row, values, stated, result))
        _refuse_untrue_labels(name, points)
        if overrides and self.sweep.rows:
            plain = []
            # A file may be incomplete without its overrides, and then has no rows of its own to compare with.
            with suppress(InputError):
                plain = [resolved(point.stated[: -len(overrides)]) for point in points]
            _refuse_merged_rows(name, points, plain, overrides)
        benchmark = BENCHMARKS.build(points[0].resolved.spec.benchmark)
        with located(name):
            metric = shared_metric(benchmark, {point.resolved.scoring.metric for point in points})
        return Block(benchmark, scale, _sources(benchmark, self.sweep.axes.get("source")), self._seeds, points, metric)

    def _lines(self) -> Iterator[tuple[Row, dict[str, str], list[Assignment]]]:
        for row in self.rows:
            if row.checkpoints:  # no axis applies to it
                yield row, {}, [UNTRAINED]
            for labels in [] if row.cited or row.checkpoints else product(*self._axes.values()):
                values = dict(zip(self._axes, labels, strict=True))
                yield row, values, [each for axis, label in values.items() for each in self._axes[axis][label]]


def source_name(benchmark: Benchmark, typed: str) -> str:
    """A source domain, by its name or its heading in tables."""
    by_heading = {fold(benchmark.domains[name]): name for name in benchmark.sources}
    if typed not in benchmark.sources and fold(typed) in by_heading:
        return by_heading[fold(typed)]
    return choose(f"source of {benchmark.name}", typed, benchmark.sources)


def _assigned(benchmark: type[Benchmark], settings: Settings) -> list[Assignment]:
    where = f"the recipe of {benchmark.name}"
    return [each for key, value in settings.items() for each in assign(key, value, where, Path())]


def _recipe(benchmark: type[Benchmark], scale: str, common: list[Assignment], backbone: str) -> list[Assignment]:
    """The benchmark's defaults for a scale and a backbone. `common` are those for every backbone."""
    own = _assigned(benchmark, benchmark.backbone_scales.get(backbone, {}).get(scale, {}))
    return [assignment.as_default(BACKBONES[backbone]) for assignment in common + own]


def _presets(benchmark: str, scale: str, method: str) -> list[Assignment]:
    return [
        each
        for place in (benchmark, scale, f"{benchmark}/{scale}")
        for key, value in presets(METHODS[method], place).items()
        for each in assign(f"{method}.{key}", value, f"the settings of {method} for {place}", Path())
    ]


def _sources(benchmark: Benchmark, stated: Axis | None) -> list[str]:
    if stated is None:
        return list(benchmark.sources)
    names = set()
    for (assignment,) in stated.values():
        with located(assignment.where):
            names.add(source_name(benchmark, assignment.value))
    return [source for source in benchmark.sources if source in names]


def _refuse_untrue_labels(sweep: str, points: list[Point]) -> None:
    if all(point.resolved.impossible for point in points):
        reason = points[0].resolved.impossible if points else "every row is cited"
        raise InputError(f"{sweep} has no run that can exist: {reason}")
    if any(point.resolved.spec.benchmark != points[0].resolved.spec.benchmark for point in points):
        raise InputError(f"{sweep}: all rows share the benchmark's settings; state them above the rows and the grid")
    perturbed = {point.row.name for point in points if point.resolved.spec.features}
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
