"""A sweep, at a scale and with its overrides, as rows of resolved specs and the table that they make."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from orchestrator.benchmarks.base import AVERAGE, Benchmark, Column
from orchestrator.errors import InputError, choose, fold, located
from orchestrator.evaluation.scores import Evaluation
from orchestrator.planning import published
from orchestrator.planning.assignments import assign
from orchestrator.planning.catalog import BENCHMARKS
from orchestrator.planning.layout import CellLayout, Layout, Reading
from orchestrator.planning.overrides import Overrides
from orchestrator.planning.resolve import Resolved, required, resolve
from orchestrator.planning.spec import RunSpec, digest
from orchestrator.planning.sweep import Axis, Row, Sweep

MOST_RUNS = 100_000


@dataclass(frozen=True)
class Point:
    """One line of the table: a row at one point of the grid."""

    label: str
    row: str
    values: dict[str, str]  # on each axis
    resolved: Resolved
    specs: dict[tuple[int, str], RunSpec]  # by seed and source; none if the point is impossible


class Expansion:
    def __init__(self, sweep: Sweep, scale: str | None, seeds: int | None, options: Sequence[str]) -> None:
        self.overrides = Overrides(options, sweep.axes)
        self.sweep = sweep = self.overrides.applied_to(sweep)
        benchmark = BENCHMARKS[required("benchmark", sweep.assignments + self.overrides.assignments, sweep.name)]
        scale = scale or sweep.scale or next(iter(benchmark.scales))
        self.scale = choose(f"scale of {benchmark.name}", scale, benchmark.scales)
        self._recipe = [
            assignment
            for key, value in (benchmark.recipe | benchmark.scales[self.scale]).items()
            for assignment in assign(key, value, f"the recipe of {benchmark.name}", Path())
        ]
        self.sources = _sources(benchmark, sweep.axes.get("source"))
        self.seeds = self._seeds(seeds)
        self.weight_files: dict[str, Path] = {}
        self._axes = {name: axis for name, axis in sweep.axes.items() if name not in ("source", "seed")}
        self._rows = sweep.rows or [Row("")]

        count = len(self._rows) * len(self.sources) * len(self.seeds) * math.prod(map(len, self._axes.values()))
        if count > MOST_RUNS:
            raise InputError(f"{sweep.name} has {count:,} runs; a sweep may have {MOST_RUNS:,}")
        self.points = [point for row in self._rows if not row.cited for point in self._points(row)]
        if not any(point.specs for point in self.points):
            reason = self.points[0].resolved.impossible if self.points else "every row is cited"
            raise InputError(f"{sweep.name} has no run that can exist: {reason}")
        self.benchmark = BENCHMARKS.build(self.points[0].resolved.spec.benchmark)

    def layout(self) -> Layout:
        sweep = self.sweep
        columns = self.benchmark.columns(self.sources)
        cited = any(row.cited for row in self._rows)
        table = sweep.published or (self.benchmark.cited_table if cited else None)
        by_row: dict[str, list[Point]] = {}
        for point in self.points:
            by_row.setdefault(point.row, []).append(point)
        cells: list[CellLayout] = []
        for row in self._rows:
            if row.cited:
                values = self._published(table, self._cited_name(table, row.name))
                cells += [CellLayout(row.name, c.name, published=values.get(c.name), cited=True) for c in columns]
            for point in by_row.get(row.name, []):
                values = self._published(sweep.published, point.label)
                cells += [self._cell(point, column, values.get(column.name)) for column in columns]
        if len({(cell.row, cell.column) for cell in cells}) < len(cells):
            raise InputError(f"two rows of {sweep.name} would have the same label")
        shape = [[cell.row, cell.column, cell.cited] for cell in cells]
        content = [[point.resolved.spec.id, point.resolved.scoring.eval_images] for point in self.points]
        identity = [self.scale, self.overrides.text(), self.sources, list(sweep.axes.get("seed", [])), shape, content]
        return Layout(
            sweep=sweep.name,
            variant=digest([sweep.name, identity]),
            title=sweep.title,
            description=self._description(),
            benchmark=self.benchmark.name,
            scale=self.scale,
            overrides=self.overrides.text(),
            axes=list(sweep.axes),
            baseline=next((point.label for point in self.points if point.row == sweep.baseline), None)
            or sweep.baseline
            or cells[0].row,
            published_table=table,
            cells=cells,
        )

    def _seeds(self, count: int | None) -> list[int]:
        if count is not None and "seed" in self.overrides.axes:
            raise InputError("--seeds and --set seed=... both give the seeds. Keep one.")
        if count is None and "seed" in self.sweep.axes:
            return sorted(map(int, self.sweep.axes["seed"]))
        return list(range(count or self.sweep.seeds))

    def _points(self, row: Row) -> Iterator[Point]:
        for labels in product(*self._axes.values()):
            values = dict(zip(self._axes, labels, strict=True))
            varied = [assignment for name, label in values.items() for assignment in self._axes[name][label]]
            assignments = self._recipe + self.sweep.assignments + varied + row.assignments + self.overrides.assignments
            resolved = resolve(assignments, self.sweep.name)
            self.weight_files |= {a.value: a.file for a in assignments if a.file}
            label = ", ".join(filter(None, [row.name, *(f"{name}={value}" for name, value in values.items())]))
            pairs = [] if resolved.impossible else product(self.seeds, self.sources)
            specs = {(seed, source): replace(resolved.spec, seed=seed, source=source) for seed, source in pairs}
            yield Point(label or resolved.spec.method.name, row.name, values, resolved, specs)

    def _cell(self, point: Point, column: Column, value: float | None) -> CellLayout:
        if point.resolved.impossible:
            return CellLayout(point.label, column.name, published=value, impossible=point.resolved.impossible)
        images = point.resolved.scoring.eval_images
        scores = {source: [Evaluation(t, images).key for t in targets] for source, targets in column.targets.items()}
        seeds = {
            seed: [Reading(point.specs[seed, source].id, keys) for source, keys in scores.items()]
            for seed in self.seeds
        }
        return CellLayout(point.label, column.name, seeds, value)

    def _cited_name(self, table: str | None, row: str) -> str:
        if table is None:
            raise InputError(f"{self.sweep.name}: the row {row!r} is cited, but no `published` table is named")
        with located(self.sweep.name):
            return choose(f"row of Table {table}", row, published.tables()[table])

    def _published(self, table: str | None, row: str) -> dict[str, float | None]:
        values = published.tables()[table].get(row, {}) if table else {}
        every_column = {column.name for column in self.benchmark.columns(list(self.benchmark.sources))}
        if not values.keys() <= every_column:
            return {}
        # The paper's average is over all sources, so it does not belong beside an average over some.
        partial = len(self.sources) < len(self.benchmark.sources)
        return {column: value for column, value in values.items() if not (partial and column == AVERAGE)}

    def _description(self) -> str:
        sentences = [self.benchmark.describe_columns()]
        if 1 < len(self.sources) < len(self.benchmark.sources):
            sentences.append(
                f"{AVERAGE} is over these {len(self.sources)} of the {len(self.benchmark.sources)} sources."
            )
        if samples := sorted({point.resolved.scoring.eval_images or 0 for point in self.points} - {0}):
            sentences.append(f"Scored on at most {' or '.join(map(str, samples))} fixed images of each target.")
        backbones = [point.resolved.spec.backbone for point in self.points]
        if any(part.settings.get("weights", "") is None for part in backbones):
            sentences.append("Trained without pretrained weights.")
        return " ".join(sentences)


def source_name(benchmark: type[Benchmark] | Benchmark, typed: str) -> str:
    """A source domain, by its name or its heading in tables."""
    by_heading = {fold(benchmark.domains[name]): name for name in benchmark.sources}
    return by_heading.get(fold(typed)) or choose(f"source of {benchmark.name}", typed, benchmark.sources)


def _sources(benchmark: type[Benchmark], stated: Axis | None) -> list[str]:
    if stated is None:
        return list(benchmark.sources)
    names = set()
    for (assignment,) in stated.values():
        with located(assignment.where):
            names.add(source_name(benchmark, assignment.value))
    return [source for source in benchmark.sources if source in names]
