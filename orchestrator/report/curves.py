"""Each row's training curves, as means over its seeds."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from sdgbench.orchestrator.evaluation.scores import capitalised
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.tracking.curves import read_curves
from sdgbench.orchestrator.tracking.records import Curves

MOST_ROWS = 48
MOST_SEEDS = 10
_LOSS = "loss/total"

Kind = Literal["loss", "targets", "validation"]


@dataclass(frozen=True)
class Line:
    kind: Kind
    source: str
    points: dict[int, float]  # by step


@dataclass(frozen=True)
class TrainingCurves:
    rows: dict[str, list[Line]]  # by the row's name with its marks
    metric: str
    remarks: list[str]


def training_curves(table: Table) -> TrainingCurves | None:
    """Only the runs that are shown are read, since a grid may have thousands."""
    seeds = table.layout.seeds()
    trained = {row: runs for row in table.rows if (runs := _trained_runs(table, row, seeds[:MOST_SEEDS]))}
    if not trained:
        return None
    column, results = table.summary_columns[0], table.results
    remarks = [f"Only the first {MOST_SEEDS} seeds are used."] * (len(seeds) > MOST_SEEDS)
    if len(trained) > MOST_ROWS:
        best = [cell.row for cell in table.ranked(column) if cell.row in trained] if table.layout.points else []
        which = f"the first {MOST_ROWS} of {len(trained):,} rows"
        if best:
            measure = "validation" if table.ranks_on_validation else column
            which = f"the best {MOST_ROWS} of {len(trained):,} rows by {measure}"
        remarks.append(f"These are {which}.")
        trained = {row: trained[row] for row in list(dict.fromkeys([*best, *trained]))[:MOST_ROWS]}
    metric = table.layout.columns[column].metric.name
    targets = {(row, run): _target_keys(table, row, run, metric) for row, runs in trained.items() for run in runs}
    keys = {key for listed in targets.values() for key in listed}
    records = {run: results.records[run] for _, run in targets}
    curves = read_curves(results.store, records.values(), {_LOSS, *keys, *map(results.validation_key, keys)})

    rows = {}
    for row, runs in trained.items():
        by_line: dict[tuple[Kind, str], list[dict[int, float]]] = {}
        for run in runs:
            own, source = targets[row, run], _source(table, run)
            validation = [results.validation_key(key) for key in own[:1]]
            wanted: dict[Kind, list[str]] = {"loss": [_LOSS], "targets": own, "validation": validation}
            for kind, listed in wanted.items():
                if points := _of_run(curves[run], listed):
                    by_line.setdefault((kind, source), []).append(points)
        rows[table.label(row)] = [Line(*key, points) for key, each in by_line.items() if (points := _mean(each))]
    return TrainingCurves(rows, capitalised(metric), remarks)


def _trained_runs(table: Table, row: str, seeds: list[int]) -> list[str]:
    """Those behind its cells. A model that was only scored here has no loss."""
    records = table.results.records
    runs = dict.fromkeys(run for cell in table.rows[row].values() for run in cell.readings)
    return [run for run in runs if _LOSS in records[run].metrics and records[run].spec.seed in seeds]


def _target_keys(table: Table, row: str, run: str, metric: str) -> list[str]:
    """A target's own summary stands for its parts, as CIFAR-C's mean does for its severities."""
    keys = [key for key, own in table.results.scores[row, run].items() if own.name == metric]
    if table.layout.searches:  # candidates may be several models of one run
        readings = (each for cell in table.rows[row].values() for own in cell.place.seeds.values() for each in own)
        shown = {key for reading in readings if reading.run == run for key in reading.scores}
        keys = [key for key in keys if key in shown]
    return [key for key in keys if not table.layout.keys[key].detail] or keys


def _source(table: Table, run: str) -> str:
    spec = table.results.records[run].spec
    name = "+".join(table.layout.headings.get(part, part) for part in spec.sources)
    return f"{name} ({spec.dataset})" if len(table.layout.domains) > 1 else name


def _of_run(curves: Curves, keys: list[str]) -> dict[int, float]:
    return _mean([curves.get(key, {}) for key in keys]) if keys else {}


def _mean(curves: list[dict[int, float]]) -> dict[int, float]:
    """At the steps that all have, so that no mean is over some of its parts."""
    known = [{step for step, value in curve.items() if not math.isnan(value)} for curve in curves]
    steps = sorted(set.intersection(*known))
    return {step: fmean(curve[step] for curve in curves) for step in steps}
