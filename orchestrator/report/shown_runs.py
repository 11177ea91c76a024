"""The runs behind a table's numbers, each with the step and the scores that its row shows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from sdgbench.orchestrator.evaluation.scores import TARGET_MEAN, ScoreKey
from sdgbench.orchestrator.layout.table import Layout, Reading
from sdgbench.orchestrator.planning.sweep.conditions import matching
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.spec import as_text
from sdgbench.orchestrator.tracking.records import RunRecord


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


def selected(runs: Sequence[ShownRun], layout: Layout, only: Sequence[str]) -> list[ShownRun]:
    """Those that match `--only`. It reads the stored runs alone, and so needs no plugin."""
    return list(compress(runs, matching(only, [_answers(run, layout) for run in runs], "Only results count.")))


def _answers(run: ShownRun, layout: Layout) -> dict[str, list[str]]:
    """The values of each key that a run answers to."""
    spec = run.record.spec
    settings = {key: [as_text(value)] for key, value in spec.parameters().items()}
    settings |= {axis: [value, *settings.get(axis, ())] for axis, value in layout.points.get(run.row, {}).items()}
    targets = [name for name in layout.domains[spec.dataset] if name not in spec.sources]
    return settings | {
        "row": [run.row],
        "seed": [str(run.seed)],
        "source": [spec.source, layout.headings.get(spec.source, spec.source)],
        "target": [*targets, *(layout.headings[name] for name in targets if name in layout.headings)],
    }
