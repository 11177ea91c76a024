"""The table itself, in the shape that the paper gives it, and in the style that the sweep asks for."""

from collections.abc import Iterable
from dataclasses import replace

from sdgbench.orchestrator.layout.table import DIFFERENCE, ROW_HEADING, CellLayout
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.differences import change, change_text
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Latex, Panel, Rank
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.names import given_latex, heading, named_heading, row_name


def paper_view(table: Table, marks: bool = True) -> DisplayTable:
    """Without `marks` there are neither ticks nor ranks, as suits a terminal."""
    layout, style = table.layout, table.layout.style
    is_contest = not table.ranks_on_validation and len(table.rules) == 1 and not table.is_smoke
    ranks = _ranks(table) if marks and is_contest else {}
    ticks = marks and bool(layout.components)
    base = next((words[0] for words in layout.components.values()), "")
    shown = columns_by_panel(table, style.columns)
    compared = _compared(table, [place.column for columns in shown.values() for place in columns])
    remarks = {
        "Bold: best. Underlined: second.": ranks,
        f"Ticks show what a row adds to {base}.": ticks,
        f"Arrows after scores give the change from {layout.baseline}.": table.errors and not compared,
        f"{DIFFERENCE}: the difference from {style.difference_from} in {' and '.join(compared)}.": compared,
    }
    notes = [*(remark for remark, applies in remarks.items() if applies), *_hidden_parts(table), *caption.legend(table)]
    sources = dict.fromkeys(cell.quote.source for cell in layout.cells if cell.quote)
    return DisplayTable(
        layout.sweep,
        "",
        layout.title,
        [_panel(table, name, columns, compared, ranks, ticks) for name, columns in shown.items()],
        caption.caption(table),
        " ".join(notes),
        None if caption.is_complete(table) else caption.command(table),
        own_caption=style.caption,
        warnings=" ".join(caption.warnings(table)) if style.caption or style.latex_caption else "",
        latex_title=style.latex_title,
        latex_caption=style.latex_caption,
        latex_notes={
            caption.cited_from(source): Latex(caption.cited_from(style.latex[source]))
            for source in sources
            if source in style.latex
        },
    )


def columns_by_panel(table: Table, chosen: list[str] | None = None) -> dict[str, list[CellLayout]]:
    """A cell of each column, or of the chosen ones in their order. Most tables have a single panel, without a name."""
    panels: dict[str, list[CellLayout]] = {}
    cells = next(iter(table.rows.values()))
    for column in chosen or cells:
        panels.setdefault(cells[column].place.panel, []).append(cells[column].place)
    return panels


def _panel(
    table: Table,
    name: str,
    columns: list[CellLayout],
    compared: list[str],
    ranks: dict[tuple[str, str], Rank],
    ticks: bool,
) -> Panel:
    components, style = table.layout.components, table.layout.style
    headings = [named_heading(table, name or ROW_HEADING)]
    if ticks:
        headings += [Heading(text, "Component") for text in table.layout.ticks.values()]
    for place in columns:
        headings.append(own := heading(table, place))
        headings += [replace(own, text=DIFFERENCE, latex=given_latex(table, DIFFERENCE))] * (place.column in compared)
    rows = []
    for row, cells in table.rows.items():
        line = [replace(row_name(table, row), rule_below=row in style.rules_after)]
        line += _ticks(components.get(row, []), table.layout.ticks) if ticks else []
        for cell in (cells[place.column] for place in columns):
            line.append(DisplayCell(cell.text, ranks.get((row, cell.column)), _gain(table, cell), cell))
            if style.difference_from and cell.column in compared:
                base = table.rows[style.difference_from][cell.column]
                line.append(DisplayCell("-" if cell is base else change_text(cell, base)))
        rows.append(line)
    # Without their names, rows would lose their marks and their LaTeX.
    are_plain = not any(table.symbols(row) or row in style.latex for row in table.rows)
    return Panel(headings, rows, ticked=ticks and are_plain and all(row in components for row in table.rows))


def _compared(table: Table, shown: list[str]) -> list[str]:
    """The columns that a column of differences follows."""
    if table.layout.style.difference_from is None:
        return []
    return [column for column in shown if table.layout.columns[column].is_average] or shown[-1:]


def _gain(table: Table, cell: Cell) -> str:
    if not table.errors or cell.style.difference_from:
        return ""
    found = change(cell, table.rows[table.layout.baseline][cell.column])
    if found is None or not found.points:
        return ""
    return f"{'↓' if found.points < 0 else '↑'}{abs(found.points):.{cell.style.decimals}f}{found.remark}"


def _hidden_parts(table: Table) -> list[str]:
    """An average must not pass for that of the columns beside it."""
    chosen, columns = table.layout.style.columns, table.layout.columns
    if not chosen:
        return []
    # A row of checkpoints may lack some sources.
    row = max(table.rows, key=lambda name: sum(len(cell.place.seeds) for cell in table.rows[name].values()))
    scores = {
        column: {(each.run, key) for readings in cell.place.seeds.values() for each in readings for key in each.scores}
        for column, cell in table.rows[row].items()
    }
    hidden = [column for column in scores if column not in chosen and scores[column] and not columns[column].is_average]
    return [
        f"{average} also covers {_listed(parts)}, which {'is' if len(parts) == 1 else 'are'} not shown."
        for average in chosen
        if columns[average].is_average and (parts := [part for part in hidden if scores[part] <= scores[average]])
    ]


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _ranks(table: Table) -> dict[tuple[str, str], Rank]:
    """Cells that print alike rank alike. One that has no rival has no rank."""
    ranks: dict[tuple[str, str], Rank] = {}
    for column in next(iter(table.rows.values())):
        printed = {cell.row: f"{cell.mean:.{cell.style.decimals}f}" for cell in table.ranked(column)}
        top: dict[str, Rank] = dict(zip(dict.fromkeys(printed.values()), ("best", "second"), strict=False))
        ranks |= {(row, column): top[text] for row, text in printed.items() if text in top and len(printed) > 1}
    return ranks


def _ticks(listed: list[str], words: Iterable[str]) -> list[DisplayCell]:
    return [DisplayCell(("✓" if word in listed[1:] else "-") if listed else "") for word in words]
