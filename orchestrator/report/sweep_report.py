"""Everything that a report says about one sweep."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from sdgbench.orchestrator.report.anonymous import without_paths
from sdgbench.orchestrator.report.compared_rows import Thumbnails, compare_rows
from sdgbench.orchestrator.report.display_table import DisplayTable
from sdgbench.orchestrator.report.formats.text import plain
from sdgbench.orchestrator.report.marginals import Grid
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.best_settings import best_settings_view, effects_view
from sdgbench.orchestrator.report.views.compared_rows import Gallery, classes_view, galleries, images_view
from sdgbench.orchestrator.report.views.comparisons import Comparison, compare, comparisons_view
from sdgbench.orchestrator.report.views.domainbed import domainbed_view
from sdgbench.orchestrator.report.views.paper import paper_view
from sdgbench.orchestrator.report.views.published import published_view
from sdgbench.orchestrator.report.views.rivals import rivals_view
from sdgbench.orchestrator.report.views.selection_rules import selection_rules_view
from sdgbench.orchestrator.report.views.targets import targets_view
from sdgbench.orchestrator.report.views.winners import winners_view

if TYPE_CHECKING:
    from sdgbench.orchestrator.report.figures.canvas import Drawing

# The heading of each view, by its folder in the report.
VIEWS = {
    "winners": "Winners of the search",
    "best": "Best settings",
    "effects": "Effect of each axis",
    "statistics": "Differences and seed noise",
    "published": "Published beside ours",
    "targets": "By source and target",
    "selection": "Selection rules",
    "classes": "Accuracy by class",
    "fixed": "Fixed and broken images",
}


@dataclass(frozen=True)
class SweepReport:
    table: Table
    display: DisplayTable
    views: list[DisplayTable]
    comparisons: list[Comparison]
    drawings: list["Drawing"]
    lacking: list[str]  # of its figure
    galleries: list[Gallery] = field(default_factory=list)


def compose(table: Table, thumbnails: Thumbnails | None = None) -> SweepReport:
    """For the files of a report, which hold no absolute path."""
    # First in the layout, whose names become the labels of every view and figure.
    if (layout := without_paths(table.layout)) is not table.layout:
        row_rules = {row: rule for row, rule in layout.row_rules.items() if table.row_rules and rule != table.rule}
        table = replace(table, results=replace(table.results, layout=layout), row_rules=row_rules)
    report = _composed(table)
    if compared := compare_rows(table):
        views = filter(None, [*report.views, classes_view(table, compared), images_view(table, compared)])
        shown = galleries(table, compared, thumbnails)
        report = replace(report, views=list(views), lacking=report.lacking + compared.damaged, galleries=shown)
    return replace(
        report,
        display=replace(without_paths(report.display), suffix=layout.suffix),
        views=[replace(view, suffix=layout.suffix) for view in without_paths(report.views)],
        lacking=without_paths(report.lacking),
    )


def _composed(table: Table) -> SweepReport:
    if table.layout.figure and table.layout.figure.shown:  # its scores are beside the point
        return SweepReport(table, paper_view(table), [], [], *_drawn(table))
    grid, comparisons = Grid(table), compare(table)
    views = [
        winners_view(table),
        best_settings_view(grid),
        effects_view(grid),
        comparisons_view(table, comparisons),
        domainbed_view(table) if table.layout.protocol else published_view(table) or rivals_view(table),
        targets_view(table) if table.has_results else None,
        selection_rules_view(table),
    ]
    return SweepReport(table, paper_view(table), [view for view in views if view], comparisons, *_drawn(table))


def _drawn(table: Table) -> tuple[list["Drawing"], list[str]]:
    if not (table.layout.figure or table.layout.points):
        return [], []
    from sdgbench.orchestrator.report.figures.catalog import draw  # most tables need not wait for matplotlib

    return draw(table)


def summary(table: Table) -> str:
    """What a terminal shows: the table, a grid's best settings or the tested comparisons, and the rivals' numbers."""
    further = best_settings_view(Grid(table))
    comparisons = [] if further else compare(table)
    if any(each.difference.p is not None for each in comparisons):
        further = comparisons_view(table, comparisons)
    rivals = rivals_view(table) if table.has_results and table.layout.scale == "paper" else None
    return "\n".join(plain(display) for display in (paper_view(table, marks=False), further, rivals) if display)
