"""The value of a cell."""

from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Literal

from orchestrator.planning.layout import CellLayout, Reading
from orchestrator.tracking.records import RunRecord

CellState = Literal["measured", "missing", "diverged", "cited", "not-applicable"]


@dataclass(frozen=True)
class Cell:
    row: str
    column: str
    state: CellState
    published: float | None
    mean: float | None = None  # only in a measured cell
    std: float | None = None  # the sample deviation over seeds; none for a single seed
    seeds: int = 0  # with a complete result
    planned_seeds: int = 0
    diverged_seeds: int = 0
    run_ids: list[str] = field(default_factory=list)  # the runs behind the mean, or the ones that diverged
    reason: str | None = None  # why it is not applicable


def measure(layout: CellLayout, records: dict[str, RunRecord]) -> Cell:
    """A seed counts only if all of its runs and scores are there, so no average is ever over some of its parts."""
    place = layout.row, layout.column
    if layout.cited:
        return Cell(*place, "cited", layout.published)
    if layout.impossible:
        return Cell(*place, "not-applicable", layout.published, reason=layout.impossible)

    values: list[float] = []
    used: list[str] = []
    diverged: list[list[str]] = []
    for _, readings in sorted(layout.seeds.items()):
        runs = [run for reading in readings for run in (reading.parent, reading.run) if run]
        if lost := [run for run in runs if run in records and records[run].state == "diverged"]:
            diverged.append(lost)
        elif all(_is_there(reading, records) for reading in readings):
            values.append(fmean(fmean(records[r.run].metrics[key] for key in r.scores) for r in readings))
            used += [reading.run for reading in readings]

    mean = std = None
    state: CellState = "missing"
    if diverged:
        # The mean of the seeds that survived would flatter the method.
        state, used = "diverged", [run for runs in diverged for run in runs]
    elif values:
        state, mean, std = "measured", fmean(values), stdev(values) if len(values) > 1 else None
    return Cell(*place, state, layout.published, mean, std, len(values), len(layout.seeds), len(diverged), used)


def _is_there(reading: Reading, records: dict[str, RunRecord]) -> bool:
    record = records.get(reading.run)
    return record is not None and record.state == "finished" and all(key in record.metrics for key in reading.scores)
