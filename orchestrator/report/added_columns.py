"""The columns of `table.add_columns`. They are no cells of the table, so no rule, search or test can look at them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from sdgbench.orchestrator.evaluation.scores import CALIBRATION_ERROR, FLOPS, PARAMETERS, TRAIN_SECONDS, ScoreKey
from sdgbench.orchestrator.layout.table import AddedColumn, CellLayout, Reading
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.shown_runs import ShownRun, shown_runs
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.support.wording import plural, some_names
from sdgbench.orchestrator.tracking.curves import read_curves
from sdgbench.orchestrator.tracking.hardware import sole_hardware
from sdgbench.orchestrator.tracking.records import Curves, RunRecord

_HEADINGS: dict[AddedColumn, str] = {
    "worst_target": "Worst",
    "calibration_error": "ECE",
    "parameters": "Params",
    "flops": "FLOPs",
    "train_time": "Time",
}
_SIZES: dict[AddedColumn, str] = {"parameters": PARAMETERS, "flops": FLOPS}
_UNITS: dict[AddedColumn, dict[str, float]] = {
    "parameters": {"k": 1e3, "M": 1e6},
    "flops": {"k": 1e3, "M": 1e6, "G": 1e9},
    "train_time": {"s": 1, "min": 60, "h": 3600},
}


@dataclass(frozen=True)
class Added:
    name: AddedColumn
    cells: dict[str, Cell]  # by row, without the cited ones
    is_error: bool  # whether lower is better
    notes: list[str]

    @property
    def heading(self) -> str:
        return _HEADINGS[self.name]

    @property
    def is_score(self) -> bool:
        """Otherwise it is a cost, which has a unit and is not ranked."""
        return self.name not in _UNITS

    @cached_property
    def unit(self) -> str:
        """The largest that leaves every cell a digit before its point."""
        means = [cell.mean for cell in self.cells.values() if cell.mean is not None]
        if self.is_score or not means:
            return ""
        units = _UNITS[self.name]
        return next((unit for unit in reversed(units) if min(means) >= units[unit]), next(iter(units)))

    def text(self, row: str) -> str:
        if (cell := self.cells.get(row)) is None:
            return "-"
        if cell.state == "missing" and cell.reason:
            return "not stored"
        if not self.unit:
            return cell.text
        values = {seed: value / _UNITS[self.name][self.unit] for seed, value in cell.values.items()}
        is_constant = len(set(values.values())) == 1
        return replace(cell, values=values, style=replace(cell.style, error="none") if is_constant else cell.style).text


def added_columns(table: Table) -> list[Added]:
    if not table.layout.style.add_columns:
        return []
    measurer = _Measurer(table)
    return [measurer.column(name) for name in table.layout.style.add_columns]


@dataclass(frozen=True)
class _Measurer:
    table: Table

    def column(self, name: AddedColumn) -> Added:
        rows = [row for row, cells in self.table.rows.items() if not any(c.place.cited for c in cells.values())]
        lacking: dict[str, str] = {}
        cells = {row: self._cell(name, row, lacking) for row in rows}
        notes = [self._meaning(name)]
        if name == "train_time":
            timed = (self.table.results.records[run] for cell in cells.values() for run in cell.readings)
            hardware = sorted({str(sole_hardware(each.tags)) for record in timed for each in self._trainings(record)})
            if len(hardware) > 1:
                reason = f"times on different hardware cannot be compared ({'; '.join(hardware)})"
                cells = {row: Cell(cell.place, "not-applicable", reason=reason) for row, cell in cells.items()}
            elif hardware:
                notes.append(f"Hardware: {hardware[0]}.")
        if lacking:
            needed = "a time on one known, unshared kind of hardware" if name == "train_time" else "it"
            runs = f"{plural(len(lacking), 'run')} of {some_names(list(dict.fromkeys(lacking.values())))}"
            notes.append(f"{_HEADINGS[name]}: the store lacks {needed} for {runs}.")
        return Added(name, cells, name != "worst_target" or bool(self.table.errors), notes)

    def _meaning(self, name: AddedColumn) -> str:
        metric = self.table.metric_name(self.table.layout.columns)
        meanings = {
            "worst_target": f"each seed's {'highest' if self.table.errors else 'lowest'} {metric} from any source on "
            "any target",
            "calibration_error": "the expected calibration error (%, 15 bins), as a mean over the targets",
            "parameters": "those of the network that is tested",
            "flops": "of one forward pass of one image, with two for a multiply-add",
            "train_time": "of training one run to its end, without evaluation",
        }
        meaning = meanings[name]
        if name == "flops" and any(mark.name == "saw-targets" for c in self.table.layout.cells for mark in c.marks):
            meaning += ", and without test-time adaptation"
        if name == "train_time" and self.table.layout.spaces:
            meaning += " or the other candidates of a search"
        return f"{_HEADINGS[name]}: {meaning}."

    def _cell(self, name: AddedColumn, row: str, lacking: dict[str, str]) -> Cell:
        """Adds to `lacking` the row of each run that has no value. A seed counts only if all its runs have one."""
        own = list(self.table.rows[row].values())
        planned: dict[int, dict[str, Reading]] = {}
        for seed, readings in (pair for cell in own for pair in cell.place.seeds.items()):
            planned.setdefault(seed, {}).update({reading.run: reading for reading in readings})
        place = CellLayout(
            row,
            name,
            {seed: list(readings.values()) for seed, readings in planned.items()},
            adaptation=any(cell.place.adaptation for cell in own),
            marks=list(dict.fromkeys(mark for cell in own for mark in cell.place.marks)),
        )
        empty = Cell(place, "missing", style=self.table.layout.style)
        if name in _SIZES:  # a network's size depends on no target
            own = [cell for cell in own if cell.state == "measured"] or own
        if diverged := {seed: runs for cell in own for seed, runs in cell.diverged.items()}:
            return replace(empty, state="diverged", diverged=diverged)
        reasons = [cell.reason for cell in own if cell.state == "not-applicable"]
        if name == "train_time":
            reasons += filter(None, map(_untimed, self._runs.get(row, [])))
        if reasons:
            return replace(empty, state="not-applicable", reason=reasons[0])

        combine: Callable[[list[float]], float] = self._worst if name == "worst_target" else fmean
        values, read, reason = {}, dict[str, tuple[int | None, float]](), None
        for seed in sorted(set.intersection(*(set(cell.values) for cell in own))):
            runs = [run for run in self._runs[row] if run.seed == seed]
            found = {run.record.id: self._value(name, run) for run in runs}
            if absent := [run for run, value in found.items() if math.isnan(value)]:
                lacking.update(dict.fromkeys(absent, row))
                reason = f"it is not stored for the run {absent[0]}"
                continue
            values[seed] = combine(list(found.values()))
            read |= {run.record.id: (_step(name, run), found[run.record.id]) for run in runs}
        return replace(empty, state="measured" if values else "missing", values=values, readings=read, reason=reason)

    def _value(self, name: AddedColumn, run: ShownRun) -> float:
        """NaN if the store lacks any part of it."""
        if name in _SIZES:
            return run.record.metrics.get(_SIZES[name], math.nan)
        if name == "train_time":
            trainings = self._trainings(run.record)
            is_whole = trainings[-1].spec.parent is None and all(sole_hardware(each.tags) for each in trainings)
            return sum(each.metrics.get(TRAIN_SECONDS, math.nan) for each in trainings) if is_whole else math.nan
        scores = [self._score(run.record, _key(name, key), step) for key, step in run.steps.items()]
        if not scores or any(map(math.isnan, scores)):
            return math.nan
        return self._worst(scores) if name == "worst_target" else fmean(scores)

    def _worst(self, scores: list[float]) -> float:
        return max(scores) if self.table.errors else min(scores)

    def _score(self, record: RunRecord, key: str, step: int) -> float:
        if step == int(record.tags["step"]):
            return record.metrics.get(key, math.nan)
        return self._curves[record.id].get(key, {}).get(step, math.nan)

    def _trainings(self, record: RunRecord) -> list[RunRecord]:
        """With the run that it fine-tunes."""
        parent = record.spec.parent and self.table.results.records.get(record.spec.parent.id)
        return [record, parent] if parent else [record]

    @cached_property
    def _runs(self) -> dict[str, list[ShownRun]]:
        by_row: dict[str, list[ShownRun]] = {}
        for run in shown_runs(self.table):
            by_row.setdefault(run.row, []).append(run)
        return by_row

    @cached_property
    def _curves(self) -> dict[str, Curves]:
        runs = [run for own in self._runs.values() for run in own]
        keys = {_key(name, key) for name in self.table.layout.style.add_columns for run in runs for key in run.steps}
        return read_curves(self.table.results.store, list({run.record.id: run.record for run in runs}.values()), keys)


def _key(name: AddedColumn, shown: ScoreKey) -> str:
    return str(replace(shown, metric=CALIBRATION_ERROR) if name == "calibration_error" else shown)


def _step(name: AddedColumn, run: ShownRun) -> int | None:
    """None if each target has its own."""
    step, *others = {int(run.record.tags["step"])} if name in _UNITS else set(run.steps.values())
    return None if others else step


def _untimed(run: ShownRun) -> str | None:
    if run.record.spec.checkpoint:
        return "a model that was trained elsewhere has no training time"
    if any(key.is_of_stage for key in run.steps):
        return "a run's time does not say how long one of its stages took"
    return None
