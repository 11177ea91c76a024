"""A grid's best settings, and the effect of each axis."""

from statistics import fmean

from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Panel, signed
from sdgbench.orchestrator.report.marginals import Grid, Margin
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.names import point_names, setting_heading, settings_latex

BALANCED = "Each mean is over the same seeds and settings of the other axes: those that were measured for every value."

_BEST_SHOWN = 10


def best_settings_view(grid: Grid) -> DisplayTable | None:
    table, panels, honest = grid.table, [], []
    for column in table.summary_columns if grid.axes else []:
        ranked = grid.ranked(column)
        validation = {cell.row: table.on_validation(cell) for cell in ranked}
        scored = any(cell.mean is not None for cell in validation.values())
        rows = [
            [*point_names(table, cell.row, list(grid.axes)), DisplayCell.of(cell)]
            + ([DisplayCell.of(validation[cell.row])] if scored else [])
            for cell in ranked[:_BEST_SHOWN]
        ]
        headings = [setting_heading(table, axis) for axis in grid.axes]
        headings += map(Heading, [column, *([validation_name(table)] if scored else [])])
        panels += [Panel(headings, rows, labels=len(grid.axes))] if rows else []
        honest += _picked_without_targets(table, column)
    if not panels:
        return None
    warning = (
        f"These settings were picked on target {table.metric_name(table.summary_columns)}, so their scores are "
        "optimistic, and no fair rival to a method that was not tuned on the targets."
    )
    if table.ranks_on_validation:
        warning = f"These settings are ranked by {validation_name(table).lower()}, and not by the targets."
    text = " ".join([warning, *honest, caption.conditions(table)])
    title = f"{table.layout.title}: the best settings"
    return DisplayTable(table.layout.sweep, "best", title, panels, text, " ".join(caption.footnotes(table)))


def validation_name(table: Table) -> str:
    names = {"augmented-val": "Augmented validation", "leave-one-out": "Leave-one-out validation"}
    return names.get(table.rule, "Source validation")


def effects_view(grid: Grid) -> DisplayTable | None:
    table, panels, decimals = grid.table, [], grid.table.layout.style.decimals
    for column in table.summary_columns if len(grid.axes) > 1 else []:
        by_axis = [grid.margins(column, axis) for axis in grid.axes]
        if len(set(map(len, by_axis))) > 1:  # gaps leave some axis without a mean on validation
            by_axis = [margins[-1:] for margins in by_axis]
        rows = []
        for (axis, values), margins in zip(grid.axes.items(), by_axis, strict=True):
            for value, label in zip(values, grid.labels(axis), strict=True):
                texts = [text for margin in margins for text in _mean_and_effect(margin, value, decimals)]
                count = margins[-1].combinations if (value,) in margins[-1].means else 0
                name = DisplayCell(axis, latex=settings_latex(table, axis)) if value == values[0] else DisplayCell("")
                rows.append([name, *map(DisplayCell, [label, *texts, str(count)])])
        names = [validation_name(table) if margin.is_of_validation else column for margin in by_axis[0]]
        headings = ["Axis", "Value", *(text for name in names for text in (name, "Effect")), "Settings"]
        panels.append(Panel(list(map(Heading, headings)), rows, labels=2))
    if not panels:
        return None
    text = f"{BALANCED} An effect is the distance from the axis's own mean. {caption.conditions(table, spread=False)}"
    title = f"{table.layout.title}: the effect of each axis"
    return DisplayTable(table.layout.sweep, "effects", title, panels, text, " ".join(caption.footnotes(table)))


def _mean_and_effect(margin: Margin, value: str, decimals: int) -> list[str]:
    if (mean := margin.means.get((value,))) is None:
        return ["-", "-"]
    return [f"{mean:.{decimals}f}", signed(mean - fmean(margin.means.values()), decimals)]


def _picked_without_targets(table: Table, column: str) -> list[str]:
    # The targets chose the oracle's steps, so even validation scores at those steps owe something to them.
    honest, when = (table, "") if table.ranks_on_validation else (table.under("last"), " at the last step")
    # In the table's order, lest a tie be broken by the targets.
    cells = [row[column] for name, row in honest.rows.items() if name in table.layout.points]
    cells = [cell for cell in cells if cell.state == "measured"]
    scored = [(mean, cell) for cell in cells if (mean := honest.on_validation(cell).mean) is not None]
    if not scored:
        return []
    _, chosen = (min if column in table.errors else max)(scored, key=lambda pair: pair[0])
    judge = validation_name(table).replace("Source validation", "The source's validation set")
    return [f"{judge} alone picks {chosen.row}, which scores {chosen.text} in {column}{when}."]
