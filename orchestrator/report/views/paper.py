"""The table itself, in the shape that the paper gives it, and in the style that the sweep asks for."""

from collections.abc import Iterable
from dataclasses import replace

from sdgbench.orchestrator.layout.table import DIFFERENCE, ROW_HEADING, CellLayout
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.added_columns import Added, added_columns
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.differences import change, change_text
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Latex, Panel, Rank
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.names import (
    given_latex,
    heading,
    named_heading,
    point_names,
    row_name,
    setting_heading,
)


def paper_view(table: Table, marks: bool = True) -> DisplayTable:
    """Without `marks` there are neither ticks nor ranks, as suits a terminal."""
    layout, style = table.layout, table.layout.style
    is_contest = not table.ranks_on_validation and len(table.rules) == 1 and table.can_rank
    added = added_columns(table)
    ranks = _ranks(table, added) if marks and is_contest else {}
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
    notes += [note for column in added for note in column.notes]
    notes += caption.not_applicable(cell for column in added for cell in column.cells.values())
    *panels, last = [_panel(table, name, columns, compared, ranks, ticks) for name, columns in shown.items()]
    sources = dict.fromkeys(cell.quote.source for cell in layout.cells if cell.quote)
    return DisplayTable(
        layout.sweep,
        "",
        layout.title,
        [*panels, _with_added(table, last, added, ranks)],
        caption.caption(table),
        " ".join(dict.fromkeys(notes)),
        None if caption.is_complete(table) else caption.command(table),
        own_caption=style.caption,
        warnings=" ".join(caption.warnings(table)) if style.caption or style.latex_caption else "",
        width=style.width,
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
    axes = _label_axes(table, is_named=bool(name))
    headings = [
        named_heading(table, name or ROW_HEADING) if axis == "row" else setting_heading(table, axis)
        for axis in axes or ["row"]
    ]
    labels = len(headings)
    if ticks:
        headings += [Heading(text, "Component") for text in table.layout.ticks.values()]
    for place in columns:
        headings.append(own := heading(table, place))
        headings += [replace(own, text=DIFFERENCE, latex=given_latex(table, DIFFERENCE))] * (place.column in compared)
    rows = []
    for row, cells in table.rows.items():
        first, *rest = point_names(table, row, axes) if axes else [row_name(table, row)]
        line = [replace(first, rule_below=row in style.rules_after), *rest]
        line += _ticks(components.get(row, []), table.layout.ticks) if ticks else []
        for cell in (cells[place.column] for place in columns):
            line.append(DisplayCell(cell.text, ranks.get((row, cell.column)), _gain(table, cell), cell))
            if style.difference_from and cell.column in compared:
                base = table.rows[style.difference_from][cell.column]
                line.append(DisplayCell("-" if cell is base else change_text(cell, base)))
        rows.append(line)
    # Without their names, rows would lose their marks and their LaTeX.
    are_plain = not any(table.symbols(row) or row in style.latex for row in table.rows)
    return Panel(headings, rows, labels, ticked=ticks and are_plain and all(row in components for row in table.rows))


def _label_axes(table: Table, is_named: bool) -> list[str]:
    """Those that get a column each. The name of a panel needs the column of rows to stand above."""
    if not table.layout.style.settings_as_columns:
        return []
    axes = [axis for point in table.layout.points.values() for axis in point]
    return list(dict.fromkeys(["row", *axes] if is_named else axes))


def _with_added(table: Table, panel: Panel, added: list[Added], ranks: dict[tuple[str, str], Rank]) -> Panel:
    headings = []
    for column in added:
        after = f" ({column.unit})" if column.unit else ""
        if column.is_score and (column.is_error or table.errors):
            after = " ↓"
        headings.append(Heading(column.heading + after, latex=given_latex(table, column.name, after)))
    rows = [
        line + [DisplayCell(each.text(row), ranks.get((row, each.name)), cell=each.cells.get(row)) for each in added]
        for row, line in zip(table.rows, panel.rows, strict=True)
    ]
    return replace(panel, headings=panel.headings + headings, rows=rows)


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


def _ranks(table: Table, added: list[Added]) -> dict[tuple[str, str], Rank]:
    """Cells that print alike rank alike. One that has no rival has no rank."""
    ranks: dict[tuple[str, str], Rank] = {}
    ranked = {column: table.ranked(column) for column in next(iter(table.rows.values()))}
    for each in (each for each in added if each.is_score):
        measured = (cell for cell in each.cells.values() if cell.state == "measured")
        ranked[each.name] = sorted(measured, key=lambda cell: cell.mean or 0, reverse=not each.is_error)
    for column, cells in ranked.items():
        printed = {cell.row: f"{cell.mean:.{cell.style.decimals}f}" for cell in cells}
        top: dict[str, Rank] = dict(zip(dict.fromkeys(printed.values()), ("best", "second"), strict=False))
        ranks |= {(row, column): top[text] for row, text in printed.items() if text in top and len(printed) > 1}
    return ranks


def _ticks(listed: list[str], words: Iterable[str]) -> list[DisplayCell]:
    return [DisplayCell(("✓" if word in listed[1:] else "-") if listed else "") for word in words]
