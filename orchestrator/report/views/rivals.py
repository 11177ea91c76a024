"""The rivals' published numbers beside ours, with a verdict where our run follows their authors' pipeline."""

from sdgbench.orchestrator.layout.table import ORACLES, Layout
from sdgbench.orchestrator.planning.sweep import published
from sdgbench.orchestrator.planning.sweep.published import RivalNumber
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Panel, signed
from sdgbench.orchestrator.report.pooling import pooled_cell
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.names import row_name
from sdgbench.orchestrator.report.views.published import faithful_cells, shipped_layout

_MATCH = 3  # points. Few of the numbers have a spread, and those of PACS are 0.7 to 4.1.
_HEADINGS = ["Method", "Column", "Published", "Ours", "Difference", "Verdict", "Their rule", "Source"]


def rivals_view(table: Table) -> DisplayTable | None:
    layout = table.layout
    pairs = [
        (cell, number)
        for cell in table.cells
        for number in published.rivals().get(layout.rivals_benchmark, [])
        if cell.row in number.rows and cell.column == number.column and (cell.run_ids or not table.has_results)
    ]
    if not pairs:
        return None
    shipped = shipped_layout(table, f"reproduce-{layout.rivals_benchmark}")
    faithful, sources = faithful_cells(table, shipped), list(dict.fromkeys(_source(number) for _, number in pairs))
    rows = []
    for cell, number in pairs:
        ours = pooled_cell(table, cell) if number.targets == "pooled" else cell
        difference = None if ours is None or ours.mean is None else ours.mean - float(number.value)
        obstacle = _obstacle(table, cell, number, shipped, (cell.row, cell.column) in faithful)
        texts = [
            "-" if difference is None else signed(difference),
            _verdict(difference, obstacle),
            number.rule,
            f"[{sources.index(_source(number)) + 1}]",
        ]
        labels = [row_name(table, cell.row), DisplayCell(cell.column)]
        rows.append([*labels, DisplayCell(_printed(number)), _ours(table, cell, number), *map(DisplayCell, texts)])
    sentences = [f"A difference is ours minus theirs, and one of at most {_MATCH} points is a match."]
    if any(number.targets in ("pooled", "unknown") for _, number in pairs):
        sentences.append(
            "Pooled is the accuracy on all targets' images together. Where it is not known whether a number is "
            "pooled, the verdict is on our plain mean."
        )
    sentences += [f"[{place}] {source}." for place, source in enumerate(sources, start=1)]
    return DisplayTable(
        layout.sweep,
        "published",
        f"{layout.title}: published beside ours",
        [Panel(list(map(Heading, _HEADINGS)), rows, labels=2)],
        " ".join([*sentences, caption.conditions(table)]),
        " ".join(caption.legend(table)),
    )


def _source(number: RivalNumber) -> str:
    return number.source if number.is_first_hand else f"{number.source} (second-hand)"


def _printed(number: RivalNumber) -> str:
    value = f"{number.value} ± {number.spread}" if number.spread else number.value
    return f"{value} pooled" if number.targets == "pooled" else value


def _ours(table: Table, cell: Cell, number: RivalNumber) -> DisplayCell:
    pooled = pooled_cell(table, cell) if number.targets in ("pooled", "unknown") else None
    if pooled is None:
        return DisplayCell.of(cell)
    if number.targets == "pooled":
        return DisplayCell(f"{pooled.text} pooled", cell=pooled)
    return DisplayCell(f"{cell.text} ({pooled.text} pooled)", cell=cell)


def _verdict(difference: float | None, obstacle: str | None) -> str:
    if difference is None:
        return "-"
    if obstacle:
        return f"none: {obstacle}"
    distance = round(abs(difference), 1)  # as it is printed
    return "matched" if distance <= _MATCH else f"missed by {distance:.1f}"


def _obstacle(table: Table, cell: Cell, number: RivalNumber, shipped: Layout, is_faithful: bool) -> str | None:
    if number.obstacle:
        return number.obstacle
    if not is_faithful:
        return "ours has another recipe"
    if table.rule_of(cell.row) != shipped.row_rules.get(cell.row, "last"):
        return "ours has another rule"
    return None if _has_official_data(table, cell) else "not the official data"


def _has_official_data(table: Table, cell: Cell) -> bool:
    """In the domains that the cell rests on. An oracle has looked at every target."""
    results = table.results
    specs = [results.records[run].spec for run in cell.run_ids]
    scores = [key for readings in cell.place.seeds.values() for reading in readings for key in reading.scores]
    used = {table.layout.keys[key].domain for key in scores} | {source for spec in specs for source in spec.sources}
    pinned = [each for spec in specs for each in results.store.pinned_data(spec.dataset).items()]
    return not any(domain.notes for name, domain in pinned if name in used or table.rule_of(cell.row) in ORACLES)
