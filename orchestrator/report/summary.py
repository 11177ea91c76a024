"""What `run` and `report` print of a table."""

from orchestrator.report.formats.text import plain
from orchestrator.report.marginals import Grid
from orchestrator.report.table import Table
from orchestrator.report.views.best_settings import best_sheet
from orchestrator.report.views.comparisons import compare, comparisons_sheet
from orchestrator.report.views.paper import paper_sheet


def summary(table: Table) -> str:
    """The table; then a grid's best settings, or the comparisons if there are seeds enough to test any."""
    further = best_sheet(Grid(table))
    comparisons = [] if further else compare(table)
    if any(each.difference.p is not None for each in comparisons):
        further = comparisons_sheet(table, comparisons)
    return "\n".join(plain(sheet) for sheet in (paper_sheet(table, marks=False), further) if sheet)
