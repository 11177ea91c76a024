"""The value of a cell."""

import math
from dataclasses import dataclass, field, replace
from decimal import ROUND_HALF_UP, Decimal
from functools import cached_property
from statistics import fmean, stdev
from typing import Literal

from sdgbench.orchestrator.layout.table import CellLayout, TableStyle
from sdgbench.orchestrator.report.anonymous import without_paths
from sdgbench.orchestrator.report.model_selection import Results, Rule, UnservedError
from sdgbench.orchestrator.report.winners import Choice
from sdgbench.orchestrator.tracking.records import RunRecord

CellState = Literal["measured", "missing", "diverged", "cited", "not-applicable"]

_LONGEST_ERROR = 200


@dataclass(frozen=True)
class Cell:
    place: CellLayout
    state: CellState
    values: dict[int, float] = field(default_factory=dict)  # by seed, for those with a complete result
    # The step and value of each run in those. There is no one step if each target has its own.
    readings: dict[str, tuple[int | None, float]] = field(default_factory=dict)
    diverged: dict[int, list[str]] = field(default_factory=dict)  # the runs that did, by seed
    reason: str | None = None  # why it is not applicable, or which failure left it incomplete
    failures: dict[str, str] = field(default_factory=dict)  # the error of each run that it lacks for that reason
    style: TableStyle = field(default_factory=TableStyle)
    undecided: dict[int, list[str]] = field(default_factory=dict)  # by seed, the runs for which a search has no winner

    @property
    def row(self) -> str:
        return self.place.row

    @property
    def column(self) -> str:
        return self.place.column

    @property
    def mean(self) -> float | None:
        """None in a diverged cell too, since the mean of the seeds that survived would flatter the method."""
        return fmean(self.values.values()) if self.state == "measured" else None

    @cached_property
    def std(self) -> float | None:
        """The sample deviation over seeds."""
        return stdev(self.values.values()) if self.state == "measured" and len(self.values) > 1 else None

    @property
    def spread(self) -> float | None:
        """What follows the ±."""
        if (std := self.std) is None or self.style.error == "none":
            return None
        count = len(self.values)
        return std * {"sem": 1 / math.sqrt(count), "domainbed": math.sqrt(count - 1) / count}.get(self.style.error, 1)

    @property
    def run_ids(self) -> list[str]:
        """The runs behind the mean, or the ones that diverged."""
        return [run for runs in self.diverged.values() for run in runs] or list(self.readings)

    @property
    def lacks_seeds(self) -> bool:
        return self.state == "measured" and len(self.values) < len(self.place.seeds)

    @property
    def text(self) -> str:
        planned, decimals = len(self.place.seeds), self.style.decimals
        if self.state == "measured":
            numbers = " ± ".join(f"{number:.{decimals}f}" for number in (self.mean, self.spread) if number is not None)
            return numbers + (f" ({len(self.values)}/{planned} seeds)" if self.lacks_seeds else "")
        if self.state == "diverged":
            return "N/A" if len(self.diverged) == planned else f"N/A ({len(self.diverged)}/{planned} diverged)"
        if quote := self.place.quote:
            shown = [quote.mean, None if self.style.error == "none" else quote.spread]
            return " ± ".join(_at_most(n, decimals) for n in shown if n) + quote.symbol if quote.mean else "-"
        if self.state == "cited":
            published = self.place.published
            return "no cited value" if published is None else f"{_at_most(f'{published:.1f}', decimals)}†"
        return "missing" if self.state == "missing" else "not applicable"


def _at_most(printed: str, decimals: int) -> str:
    """A paper's number may lose digits, but gains none that the paper did not print."""
    number = Decimal(printed)
    kept = min(decimals, len(printed.partition(".")[2]))
    return str(number.quantize(Decimal(10) ** -kept, ROUND_HALF_UP))


def measure(place: CellLayout, results: Results, rule: Rule) -> Cell:
    return replace(_measured(place, results, rule), style=results.layout.style)


def _measured(place: CellLayout, results: Results, rule: Rule) -> Cell:
    """A seed counts only if all of its runs and scores are there, so no average is ever over some of its parts."""
    if place.cited:
        return Cell(place, "cited")
    if place.impossible:
        return Cell(place, "not-applicable", reason=place.impossible)

    records, diverged, complete = results.records, {}, {}
    failures: dict[str, str] = {}
    try:
        place, undecided = _with_winners(place, results, rule)
    except UnservedError as unserved:
        return Cell(place, "not-applicable", reason=str(unserved))
    for seed, readings in sorted(place.seeds.items()):
        if choices := undecided.get(seed):
            if lost := [run for choice in choices for run in choice.diverged]:
                diverged[seed] = lost
            waited = [run for choice in choices for run in choice.awaited if run in records]
            failures |= {run: error for run in waited if (error := _failure(records[run]))}
            continue
        runs = [run for reading in readings for run in (reading.parent, reading.run) if run]
        lost = [run for run in runs if run in records and records[run].state == "diverged"]
        if lost := lost or [reading.run for reading in readings if results.is_not_finite(reading)]:
            diverged[seed] = lost
        elif all(map(results.has, readings)):
            complete[seed] = readings
        else:
            lacking = [reading for reading in readings if not results.has(reading)]
            parents = [records[reading.parent] for reading in lacking if reading.parent and reading.parent in records]
            waited = [parent.id for parent in parents if parent.state == "failed"]
            stopped = [run for run in [*waited, *(reading.run for reading in lacking)] if run in records]
            failures |= {run: error for run in stopped if (error := _failure(records[run]))}
    try:
        read = {r.run: results.read(rule, place.row, r) for readings in complete.values() for r in readings}
    except UnservedError as error:
        return (
            Cell(place, "diverged", diverged=diverged) if diverged else Cell(place, "not-applicable", reason=str(error))
        )
    # An adapter may have diverged at the selected step alone.
    for seed, readings in list(complete.items()):
        if lost := [reading.run for reading in readings if math.isnan(read[reading.run][1])]:
            diverged[seed] = lost
            del complete[seed]
    read = {reading.run: read[reading.run] for readings in complete.values() for reading in readings}
    values = {seed: fmean(read[reading.run][1] for reading in readings) for seed, readings in complete.items()}
    state: CellState = "diverged" if diverged else "measured" if values else "missing"
    reason = next((f"the run {run} failed: {error}" for run, error in failures.items()), None)
    open_runs = {seed: [run for each in own for run in each.awaited + each.diverged] for seed, own in undecided.items()}
    return Cell(place, state, values, read, diverged, reason, failures, undecided=open_runs)


def _with_winners(place: CellLayout, results: Results, rule: Rule) -> tuple[CellLayout, dict[int, list[Choice]]]:
    """Also gives the searches that have no winner, by seed."""
    if not results.layout.searches:
        return place, {}
    chosen = {seed: [results.chosen(rule, each) for each in readings] for seed, readings in place.seeds.items()}
    undecided = {
        seed: [choice for _, choice in pairs if choice and choice.winner is None] for seed, pairs in chosen.items()
    }
    return replace(place, seeds={seed: [reading for reading, _ in pairs] for seed, pairs in chosen.items()}), undecided


def _failure(record: RunRecord) -> str | None:
    """A finished run has an error if a further evaluation of it failed."""
    if record.state != "failed" and not (record.state == "finished" and record.error):
        return None
    error = " ".join(without_paths(record.error or "no error was stored").split())
    return error if len(error) <= _LONGEST_ERROR else f"{error[:_LONGEST_ERROR]}..."
