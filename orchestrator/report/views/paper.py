"""The table itself, in the shape that the paper gives it."""

from sdgbench.orchestrator.planning.labels import COMPONENTS
from sdgbench.orchestrator.planning.layout import CellLayout
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Panel, Rank
from sdgbench.orchestrator.report.table import Table

_TICK_HEADINGS = [Heading("Cons." if name == "cons" else name, "Component") for name in COMPONENTS]


def paper_view(table: Table, marks: bool = True) -> DisplayTable:
    """Without `marks` there are neither ticks nor ranks, as suits a terminal."""
    ranks = _ranks(table) if marks else {}
    components = table.layout.components
    ticks = marks and bool(components)
    panels = []
    for name, columns in columns_by_panel(table).items():
        headings = [Heading(name or "Method"), *(_TICK_HEADINGS if ticks else [])]
        rows = [
            [
                DisplayCell(table.label(row)),
                *(_ticks(components.get(row, [])) if ticks else []),
                *(_display_cell(table, cells[place.column], ranks.get((row, place.column))) for place in columns),
            ]
            for row, cells in table.rows.items()
        ]
        ticked = ticks and all(row in components for row in table.rows)
        panels.append(Panel([*headings, *(heading(table, place) for place in columns)], rows, ticked=ticked))
    remarks = {
        "Bold: best. Underlined: second.": ranks,
        "Route O is trained in every row.": ticks,
        f"Arrows after scores give the change from {table.layout.baseline}.": table.errors,
    }
    notes = " ".join([*(remark for remark, applies in remarks.items() if applies), *caption.legend(table)])
    command = None if caption.is_complete(table) else caption.command(table)
    return DisplayTable(table.layout.sweep, "", table.layout.title, panels, caption.caption(table), notes, command)


def columns_by_panel(table: Table) -> dict[str, list[CellLayout]]:
    """A cell of each column. Most tables have a single panel, without a name."""
    panels: dict[str, list[CellLayout]] = {}
    for cell in next(iter(table.rows.values())).values():
        panels.setdefault(cell.place.panel, []).append(cell.place)
    return panels


def heading(table: Table, place: CellLayout) -> Heading:
    # Arrows are needed only where columns differ in their direction.
    arrow = (" ↓" if place.column in table.errors else " ↑") if table.errors else ""
    return Heading(table.layout.columns[place.column].heading + arrow, place.group.replace("->", " → "))


def _display_cell(table: Table, cell: Cell, rank: Rank | None) -> DisplayCell:
    gain, base = "", table.rows[table.layout.baseline][cell.column]
    if table.errors and cell is not base and cell.mean is not None and base.mean is not None:
        # Of the printed values, so that a reader's own subtraction agrees.
        change = round(cell.mean, 1) - round(base.mean, 1)
        gain = f"{'↓' if change < 0 else '↑'}{abs(change):.1f}" if change else ""
    return DisplayCell(cell.text, rank, gain, cell)


def _ranks(table: Table) -> dict[tuple[str, str], Rank]:
    """Cells that print alike rank alike. One that has no rival has no rank."""
    ranks: dict[tuple[str, str], Rank] = {}
    for column in next(iter(table.rows.values())):
        printed = {cell.row: f"{cell.mean:.1f}" for cell in table.ranked(column)}
        top: dict[str, Rank] = dict(zip(dict.fromkeys(printed.values()), ("best", "second"), strict=False))
        ranks |= {(row, column): top[text] for row, text in printed.items() if text in top and len(printed) > 1}
    return ranks


def _ticks(listed: list[str]) -> list[DisplayCell]:
    return [DisplayCell(("✓" if component in listed else "-") if listed else "") for component in COMPONENTS]
