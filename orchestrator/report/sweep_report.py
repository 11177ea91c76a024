"""Everything that a report says about one sweep."""

from dataclasses import dataclass

from sdgbench.orchestrator.report.display_table import DisplayTable
from sdgbench.orchestrator.report.figures.canvas import Drawing
from sdgbench.orchestrator.report.figures.catalog import draw
from sdgbench.orchestrator.report.marginals import Grid
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.best_settings import best_sheet, effects_sheet
from sdgbench.orchestrator.report.views.comparisons import Comparison, compare, comparisons_sheet
from sdgbench.orchestrator.report.views.paper import paper_sheet
from sdgbench.orchestrator.report.views.published import published_sheet
from sdgbench.orchestrator.report.views.selection_rules import inflation_sheet
from sdgbench.orchestrator.report.views.targets import targets_sheet

VIEWS = ("best", "effects", "statistics", "published", "targets", "selection")


@dataclass(frozen=True)
class SweepReport:
    table: Table
    sheet: DisplayTable
    views: list[DisplayTable]
    comparisons: list[Comparison]
    drawings: list[Drawing]
    lacking: list[str]  # of its figure


def compose(table: Table) -> SweepReport:
    if table.layout.figure and table.layout.figure.shown:  # its scores are beside the point
        return SweepReport(table, paper_sheet(table), [], [], *draw(table))
    grid, comparisons = Grid(table), compare(table)
    views = [
        best_sheet(grid),
        effects_sheet(grid),
        comparisons_sheet(table, comparisons),
        published_sheet(table),
        targets_sheet(table) if table.has_results else None,
        inflation_sheet(table),
    ]
    return SweepReport(table, paper_sheet(table), [view for view in views if view], comparisons, *draw(table))
