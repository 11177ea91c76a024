"""The paper's numbers beside ours."""

from collections.abc import Sequence

from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.sweep import published
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Panel, signed
from sdgbench.orchestrator.report.pooling import pooled_cell
from sdgbench.orchestrator.report.statistics import LEAST_SEEDS, prediction_margin
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.names import heading, row_name
from sdgbench.orchestrator.report.views.paper import columns_by_panel

_ROUNDING = 0.05  # the paper prints one decimal
_RULE = (
    "A cell agrees if the published value, taken as one run, lies in the 95% prediction interval of our seeds. "
    "Otherwise ours is higher or lower."
)
_POOLED = (
    "Ours is the plain mean over targets, and pooled is the accuracy on all their images together. Both are given for "
    "{}, which the paper probably quotes from code built on Dassl, which pools. That is inferred: it does not say so."
)


def published_view(table: Table) -> DisplayTable | None:
    number = table.layout.published_table
    if number is None or not any(cell.published is not None and not cell.cited for cell in table.layout.cells):
        return None
    printed, columns = published.tables()[number], next(iter(columns_by_panel(table).values()))
    obstacle = _obstacle(table, number)
    faithful = set() if obstacle else faithful_cells(table, shipped_layout(table, published.shipped_sweep(number)))
    if not obstacle and not faithful:
        obstacle = "these are not the runs and scores of the published recipe"

    rows, both_ways = [], []
    for row in table.begun_rows if printed.keys() & table.begun_rows else table.rows:
        by_column = table.rows[row]
        cells = [by_column[place.column] for place in columns]
        if row not in printed or cells[0].state == "cited":
            continue
        judged = None if obstacle else [(row, cell.column) in faithful for cell in cells]
        lines = {"Published": [DisplayCell(_printed(cell, printed[row])) for cell in cells]} | _ours(cells, judged)
        if row in published.PROBABLY_POOLED.get(number, ()):
            both_ways.append(row)
            pooled = _ours([pooled_cell(table, cell) for cell in cells], judged)
            lines |= {f"{kind}, pooled": line for kind, line in pooled.items()}
        rows += [
            [row_name(table, row) if kind == "Published" else DisplayCell(""), DisplayCell(kind), *line]
            for kind, line in lines.items()
        ]
    panel = Panel([Heading("Method"), Heading(""), *(heading(table, place) for place in columns)], rows, labels=2)
    sentences = [
        f"Published values are from Table {number} of the CPerb paper; a difference is ours minus theirs.",
        f"No verdict, since the two are not comparable: {obstacle}." if obstacle else _RULE,
        *([_POOLED.format(" and ".join(both_ways))] if both_ways else []),
        caption.conditions(table),
    ]
    title = f"{table.layout.title}: published beside ours"
    return DisplayTable(
        table.layout.sweep, "published", title, [panel], " ".join(sentences), " ".join(caption.legend(table))
    )


def _ours(cells: Sequence[Cell | None], faithful: list[bool] | None) -> dict[str, list[DisplayCell]]:
    """The lines under a published one. Without `faithful` there is no verdict."""
    lines = {
        "Ours": [DisplayCell.of(cell) if cell else DisplayCell("-") for cell in cells],
        "Difference": [DisplayCell(_difference(cell) if cell else "-") for cell in cells],
    }
    if faithful is not None:
        pairs = zip(cells, faithful, strict=True)
        lines["Verdict"] = [DisplayCell(_verdict(cell, is_faithful) if cell else "-") for cell, is_faithful in pairs]
    return lines


def _obstacle(table: Table, number: str) -> str | None:
    if number in published.WITHOUT_RECIPE:
        return "the paper gives no recipe for this table"
    if table.layout.scale != "paper":
        return f"ours are at {table.layout.scale} scale, and not of the published recipe"
    if table.has_oracle:
        return "ours were selected on the targets"
    return "the data is not the official data" if caption.data_notes(table) else None


def shipped_layout(table: Table, sweep: str) -> Layout:
    """At its published recipe, with the table's seeds. Only this imports torch."""
    from sdgbench.orchestrator.planning.expand.expansion import Expansion
    from sdgbench.orchestrator.planning.sweep.loading import load
    from sdgbench.orchestrator.planning.tables.tabulation import tabulate

    seeds = f"seed={','.join(map(str, table.layout.seeds()))}"
    return tabulate(Expansion(load(sweep), "paper", None, [seeds]))


def faithful_cells(table: Table, shipped: Layout) -> set[tuple[str, str]]:
    """Those that read just what the shipped table does, whatever file, override or revision they came from."""
    expected = {(cell.row, cell.column): cell.seeds for cell in shipped.cells if cell.seeds}
    return {(c.row, c.column) for c in table.layout.cells if c.seeds == expected.get((c.row, c.column))}


def _printed(cell: Cell, printed: dict[str, float | None]) -> str:
    if cell.place.published is not None:
        return f"{cell.place.published:.1f}"
    return "N/A" if printed.get(cell.column, 0) is None else "-"


def _difference(cell: Cell) -> str:
    return "-" if cell.mean is None or cell.place.published is None else signed(cell.mean - cell.place.published)


def _verdict(cell: Cell, faithful: bool) -> str:
    if cell.mean is None or cell.place.published is None:
        return "-"
    if not faithful or cell.place.adaptation:
        return "adaptation" if faithful else "other recipe"
    if len(cell.values) < LEAST_SEEDS:
        return "too few seeds"
    if abs(cell.mean - cell.place.published) <= prediction_margin(list(cell.values.values())) + _ROUNDING:
        return "agrees"
    return "higher" if cell.mean > cell.place.published else "lower"
