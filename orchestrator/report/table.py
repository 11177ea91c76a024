"""A table as data, with the caption that says how far it can be trusted."""

from collections import Counter
from dataclasses import dataclass

from orchestrator.planning.layout import Layout
from orchestrator.report.cells import Cell, measure
from orchestrator.tracking.records import RunRecord
from orchestrator.tracking.store import Store

_SCALE_REMARKS = {
    "small": " (a short recipe at low resolution, not comparable with published numbers)",
    "smoke": " (a check of the wiring; the numbers mean nothing)",
}


@dataclass(frozen=True)
class Table:
    layout: Layout
    cells: list[Cell]
    caption: str

    def grids(self) -> list[list[list[str]]]:
        """One for each panel. Most tables have a single panel."""
        return [self.grid(panel) for panel in dict.fromkeys(cell.panel for cell in self.layout.cells)]

    def grid(self, panel: str = "") -> list[list[str]]:
        """The header and then the rows, as plain text."""
        cells = [cell for cell, place in zip(self.cells, self.layout.cells, strict=True) if place.panel == panel]
        columns = dict.fromkeys(cell.column for cell in cells)
        adapted = {cell.row for cell in self.layout.cells if cell.adaptation}
        rows: dict[str, list[str]] = {}
        for cell in cells:
            rows.setdefault(cell.row, [cell.row + "‡" * (cell.row in adapted)]).append(cell_text(cell))
        return [[panel or "Method", *(column.removeprefix(f"{panel}: ") for column in columns)], *rows.values()]


def build_table(layout: Layout, records: dict[str, RunRecord], store: Store) -> Table:
    cells = [measure(cell, records) for cell in layout.cells]
    sentences = [*_method(layout, cells, records), *_data_notes(layout, store), *_gaps(layout, cells)]
    return Table(layout, cells, " ".join(sentences))


def cell_text(cell: Cell) -> str:
    if cell.state == "measured":
        spread = "" if cell.std is None else f" ± {cell.std:.1f}"
        partial = f" ({cell.seeds}/{cell.planned_seeds} seeds)" if cell.seeds < cell.planned_seeds else ""
        return f"{cell.mean:.1f}{spread}{partial}"
    if cell.state == "diverged":
        everything = cell.diverged_seeds == cell.planned_seeds
        return "N/A" if everything else f"N/A ({cell.diverged_seeds}/{cell.planned_seeds} diverged)"
    if cell.state == "cited":
        return "no cited value" if cell.published is None else f"{cell.published:.1f}†"
    return "missing" if cell.state == "missing" else "not applicable"


def _method(layout: Layout, cells: list[Cell], records: dict[str, RunRecord]) -> list[str]:
    """How the numbers were made."""
    seeds = layout.seeds()
    listed = "" if seeds == list(range(len(seeds))) else f" ({', '.join(map(str, seeds))})"
    sentences = [
        layout.description,
        f"Scale: {layout.scale}{_SCALE_REMARKS.get(layout.scale, '')}.",
        f"1 seed{listed}." if len(seeds) == 1 else f"Mean ± sample standard deviation over {len(seeds)} seeds{listed}.",
        "Selection: last step.",
    ]
    if layout.overrides:
        sentences.append(f"Overrides: {'; '.join(layout.overrides)}.")
    precisions = {precision for cell in cells for run in cell.run_ids for precision in records[run].precisions}
    if len(precisions) > 1:
        sentences.append(f"The runs mix precisions: {' and '.join(sorted(precisions))}.")
    return sentences


def _data_notes(layout: Layout, store: Store) -> list[str]:
    notes = []
    for dataset, used in layout.domains.items():
        pinned = store.pinned_data(dataset)
        notes += [note for name, domain in pinned.items() if name in used for note in domain.notes]
        if pinned and (absent := [name for name in used if name not in pinned]):
            notes.append(f"No data yet for {', '.join(absent)}.")
    return list(dict.fromkeys(notes))


def _gaps(layout: Layout, cells: list[Cell]) -> list[str]:
    """What in the table is not a full measurement."""
    states = Counter(cell.state for cell in cells)
    partial = sum(cell.state == "measured" and cell.seeds < cell.planned_seeds for cell in cells)
    sentences = []
    if states["missing"]:
        sentences.append(f"Incomplete: {states['missing']} of {len(cells)} cells are missing.")
    if partial:
        sentences.append(f"Incomplete: {partial} of {len(cells)} cells lack some seeds.")
    if states["diverged"]:
        sentences.append("N/A: training diverged.")
    if states["cited"]:
        sentences.append(f"† Cited from Table {layout.published_table} of the CPerb paper, not measured here.")
    if any(cell.adaptation for cell in layout.cells):
        sentences.append("‡ An adaptation: its paper leaves parts or settings open, and they are sdgbench's.")
    reasons = dict.fromkeys(cell.reason for cell in cells if cell.reason)
    return sentences + [f"Not applicable: {reason}." for reason in reasons]
