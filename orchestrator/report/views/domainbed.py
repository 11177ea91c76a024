"""A table of DomainBed's protocol with its error both ways, and beside DomainBed's published cells."""

from dataclasses import replace

from sdgbench.orchestrator.layout.table import Spread
from sdgbench.orchestrator.planning.sweep import published
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Panel, signed
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.names import heading, row_name

_OURS: dict[str, Spread] = {"Ours, ± their error": "domainbed", "Ours, ± deviation": "std"}


def domainbed_view(table: Table) -> DisplayTable:
    layout, rows = table.layout, []
    printed = published.domainbed().get((layout.domainbed_table, table.rule), {})
    for row in table.begun_rows:
        cells = list(table.rows[row].values())
        if cells[0].state == "cited":
            continue
        lines = {
            name: [DisplayCell.of(replace(cell, style=replace(cell.style, error=error))) for cell in cells]
            for name, error in _OURS.items()
        }
        if row in printed:
            # Their average is over all domains, so it does not belong beside an average over some.
            is_whole = printed[row].keys() <= layout.columns.keys()
            theirs = [
                printed[row].get(c.column) if is_whole or not layout.columns[c.column].is_average else None
                for c in cells
            ]
            lines = {
                "Published": [DisplayCell(f"{each[0]:.1f} ± {each[1]:.1f}" if each else "-") for each in theirs]
            } | lines
            lines["Difference"] = [
                _difference(cell, each and each[0]) for cell, each in zip(cells, theirs, strict=True)
            ]
        rows += [
            [DisplayCell("") if number else row_name(table, row), DisplayCell(kind), *line]
            for number, (kind, line) in enumerate(lines.items())
        ]
    places = [cell.place for cell in next(iter(table.rows.values())).values()]
    panel = Panel([Heading("Method"), Heading(""), *(heading(table, place) for place in places)], rows, labels=2)
    sentences = [
        "DomainBed's error is the population standard deviation over seeds, divided by the root of their number.",
        "The deviation is the sample standard deviation.",
    ]
    if printed:
        sentences.append(
            "Published values are from DomainBed's table (commit 7df6f06) for this rule and the row of that name, with "
            "20 draws and 3 seeds of its whole recipe. A difference is ours minus theirs."
        )
    text = " ".join([*sentences, layout.description, caption.conditions(table, spread=False)])
    title = f"{layout.title}: {'published beside ours' if printed else 'the error both ways'}"
    return DisplayTable(layout.sweep, "published", title, [panel], text, " ".join(caption.legend(table)))


def _difference(cell: Cell, theirs: float | None) -> DisplayCell:
    return DisplayCell("-" if cell.mean is None or theirs is None else signed(cell.mean - theirs))
