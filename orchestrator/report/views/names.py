"""The names of rows and columns as views show them: with their marks, and with the LaTeX that the sweep gives."""

from sdgbench.orchestrator.layout.table import CellLayout
from sdgbench.orchestrator.report.display_table import DisplayCell, Heading, Latex
from sdgbench.orchestrator.report.table import Table


def given_latex(table: Table, name: str, after: str = "") -> Latex | None:
    source = table.layout.style.latex.get(name)
    return Latex(source, after) if source else None


def row_name(table: Table, row: str) -> DisplayCell:
    """In a grid, the LaTeX of a row serves each of its lines."""
    label, own = table.label(row), table.layout.points.get(row, {}).get("row", row)
    latex = given_latex(table, row, label.removeprefix(row)) or given_latex(table, own, label.removeprefix(own))
    return DisplayCell(label, latex=latex)


def named_heading(table: Table, name: str) -> Heading:
    return Heading(name, latex=given_latex(table, name))


def heading(table: Table, place: CellLayout) -> Heading:
    # Arrows are needed only where columns differ in their direction.
    arrow = (" ↓" if place.column in table.errors else " ↑") if table.errors else ""
    return Heading(
        table.layout.columns[place.column].heading + arrow,
        place.group.replace("->", " → "),
        given_latex(table, place.column, arrow),
        given_latex(table, place.group),
    )
