"""What `run` and `report` print of a table."""

from sdgbench.orchestrator.report.formats.text import plain
from sdgbench.orchestrator.report.marginals import Grid
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.best_settings import best_sheet
from sdgbench.orchestrator.report.views.comparisons import compare, comparisons_sheet
from sdgbench.orchestrator.report.views.paper import paper_sheet


def summary(table: Table) -> str:
    """The table; then a grid's best settings, or the comparisons if there are seeds enough to test any."""
    further = best_sheet(Grid(table))
    comparisons = [] if further else compare(table)
    if any(each.difference.p is not None for each in comparisons):
        further = comparisons_sheet(table, comparisons)
    return "\n".join(plain(sheet) for sheet in (paper_sheet(table, marks=False), further) if sheet)
