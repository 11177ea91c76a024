"""The names of rows and columns as views show them: with their marks, and with the LaTeX that the sweep gives."""

from sdgbench.orchestrator.layout.table import CellLayout
from sdgbench.orchestrator.report.display_table import DisplayCell, Heading, Latex
from sdgbench.orchestrator.report.formats.tex_settings import with_settings
from sdgbench.orchestrator.report.formats.tex_text import escaped
from sdgbench.orchestrator.report.table import Table


def given_latex(table: Table, name: str, after: str = "") -> Latex | None:
    source = table.layout.style.latex.get(name)
    return Latex(source, after) if source else None


def row_name(table: Table, row: str) -> DisplayCell:
    """In a grid, the LaTeX of a row serves each of its lines."""
    label, own = table.label(row), table.layout.points.get(row, {}).get("row", row)
    latex = given_latex(table, row, label.removeprefix(row))
    if latex is None and (start := given_latex(table, own, label.removeprefix(own))):
        point = settings_latex(table, row.removeprefix(own))
        latex = Latex(f"{{{start.source}}}{point.source}", table.symbols(row)) if point else start
    return DisplayCell(label, latex=latex or settings_latex(table, row, table.symbols(row)))


def settings_latex(table: Table, text: str, after: str = "") -> Latex | None:
    """For a setting's name, or a text such as `lambda=5, lr=0.1`."""
    grouped = {name: f"{{{source}}}" for name, source in table.layout.style.latex_settings.items()}
    source = with_settings(text, grouped, _escaped_part)
    return Latex(source, after) if source else None


def _escaped_part(text: str) -> str:
    """With the spaces at its ends."""
    return (" " if text.startswith(" ") else "") + escaped(text) + (" " if text.endswith(" ") else "")


def setting_heading(table: Table, axis: str) -> Heading:
    return Heading(axis, latex=settings_latex(table, axis))


def point_names(table: Table, row: str, axes: list[str]) -> list[DisplayCell]:
    """A line's value on each axis of a grid, the first with its marks. A cited row has only its name."""
    point, symbols = table.layout.points.get(row, {"row": row}), table.symbols(row)
    first, *rest = (point.get(axis, "-") for axis in axes)
    latex = (given_latex(table, first, symbols) or settings_latex(table, first, symbols)) if axes[0] == "row" else None
    return [DisplayCell(first + symbols, latex=latex), *map(DisplayCell, rest)]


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
