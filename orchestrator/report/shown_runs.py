"""The runs behind a table's numbers, each with the step and the scores that its row shows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from sdgbench.orchestrator.evaluation.scores import TARGET_MEAN, ScoreKey
from sdgbench.orchestrator.layout.table import Layout, Reading
from sdgbench.orchestrator.planning.sweep.conditions import matching
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.tracking.files.versions import VersionIds
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.tracking.run_choice import Use, facts_of, uses_in


@dataclass(frozen=True)
class ShownRun:
    row: str
    seed: int
    record: RunRecord
    readout: str
    steps: dict[ScoreKey, int]  # by a score on each target, without its details

    @property
    def name(self) -> str:
        return f"{self.row}, {self.record.spec.source}, seed {self.seed}"


def shown_runs(table: Table, cells: Iterable[Cell] | None = None) -> list[ShownRun]:
    """Of the measured cells. A search gives its winners."""
    found: dict[tuple[str, int, str], ShownRun] = {}
    for cell in (cell for cell in (table.cells if cells is None else cells) if cell.state == "measured"):
        for seed, reading in [(own, each) for own in cell.values for each in cell.place.seeds[own]]:
            record = table.results.records[reading.run]
            keys = [table.layout.keys.get(name) or ScoreKey.parse(name) for name in reading.scores]
            run = found.setdefault((cell.row, seed, record.id), ShownRun(cell.row, seed, record, keys[0].readout, {}))
            for name, key in zip(reading.scores, keys, strict=True):
                step = _step(table, cell, replace(reading, scores=[name]))
                run.steps.update(dict.fromkeys(_on_targets(table.layout, record, key), step))
    return list(found.values())


def _step(table: Table, cell: Cell, reading: Reading) -> int:
    step, _ = cell.readings[reading.run]
    if step is None:  # each target has its own
        step, _ = table.results.read(table.rule_of(cell.row), cell.row, reading)
    assert step is not None
    return step


def _on_targets(layout: Layout, record: RunRecord, key: ScoreKey) -> list[ScoreKey]:
    domains = layout.domains[record.spec.dataset]
    if key.domain != TARGET_MEAN:
        return [replace(key, detail=())] if key.domain in domains else []
    targets = (replace(key, domain=name, detail=()) for name in domains if name not in record.spec.sources)
    return [each for each in targets if str(each) in record.metrics]


def selected(tables: Sequence[Table], only: Sequence[str]) -> list[tuple[Table, ShownRun]]:
    """The runs that match `--only`, each with its targets that do. It needs no plugin."""
    shown = [(table, run) for table in tables for run in shown_runs(table)]
    if not (only and shown):
        return shown
    versions, places, facts = VersionIds(tables[0].results.store), [], []
    for number, (table, run) in enumerate(shown):
        own = facts_of(run.record.spec, versions) | {"seed": {str(run.seed)}}
        for target in {key.domain for key in run.steps} or {""}:
            places.append((number, target))
            facts.append(Use.of(table.layout, run.row, {"target": {target} - {""}}).answers(own))
    # A row or a seed without results is no typo.
    facts += [use.answers({}) for uses in uses_in(table.layout for table in tables).values() for use in uses]
    matched = set(compress(places, matching(only, facts)))
    numbers = {number for number, _ in matched}
    return [
        (table, replace(run, steps={key: step for key, step in run.steps.items() if (number, key.domain) in matched}))
        for number, (table, run) in enumerate(shown)
        if number in numbers
    ]
