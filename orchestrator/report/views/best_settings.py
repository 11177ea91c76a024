"""A grid's best settings, and the effect of each axis."""

from statistics import fmean

from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Panel, signed
from sdgbench.orchestrator.report.marginals import Grid
from sdgbench.orchestrator.report.table import Table

BALANCED = "Each mean is over the same seeds and settings of the other axes: those that were measured for every value."

_BEST_SHOWN = 10


def best_settings_view(grid: Grid) -> DisplayTable | None:
    table, panels, honest = grid.table, [], []
    for column in table.summary_columns if grid.axes else []:
        ranked = grid.ranked(column)
        validation = {cell.row: table.on_validation(cell) for cell in ranked}
        scored = any(cell.mean is not None for cell in validation.values())
        rows = [
            [DisplayCell(text) for text in _settings(grid, cell.row)]
            + [DisplayCell.of(cell), *([DisplayCell.of(validation[cell.row])] if scored else [])]
            for cell in ranked[:_BEST_SHOWN]
        ]
        headings = [Heading(text) for text in [*grid.axes, column, *([_validation_name(table)] if scored else [])]]
        panels += [Panel(headings, rows, labels=len(grid.axes))] if rows else []
        honest += _picked_without_targets(table, column)
    if not panels:
        return None
    warning = (
        f"These settings were picked on target {table.metric_name(table.summary_columns)}, so their scores are "
        "optimistic, and no fair rival to a method that was not tuned on the targets."
    )
    if table.ranks_on_validation:
        warning = f"These settings are ranked by {_validation_name(table).lower()}, and not by the targets."
    text = " ".join([warning, *honest, caption.conditions(table)])
    title = f"{table.layout.title}: the best settings"
    return DisplayTable(table.layout.sweep, "best", title, panels, text, " ".join(caption.footnotes(table)))


def _validation_name(table: Table) -> str:
    names = {"augmented-val": "Augmented validation", "leave-one-out": "Leave-one-out validation"}
    return names.get(table.rule, "Source validation")


def _settings(grid: Grid, row: str) -> list[str]:
    first, *rest = (grid.table.layout.points[row][axis] for axis in grid.axes)
    return [first + grid.table.symbols(row), *rest]


def effects_view(grid: Grid) -> DisplayTable | None:
    table, panels, decimals = grid.table, [], grid.table.layout.style.decimals
    for column in table.summary_columns if len(grid.axes) > 1 else []:
        rows = []
        for axis, values in grid.axes.items():
            margin = grid.margin(column, axis)
            for value, label in zip(values, grid.labels(axis), strict=True):
                mean = margin.means.get((value,))
                texts = ["-", "-", "0"]
                if mean is not None:
                    effect = signed(mean - fmean(margin.means.values()), decimals)
                    texts = [f"{mean:.{decimals}f}", effect, str(margin.combinations)]
                rows.append([DisplayCell(text) for text in [axis * (value == values[0]), label, *texts]])
        panels.append(
            Panel([Heading(text) for text in ("Axis", "Value", column, "Effect", "Settings")], rows, labels=2)
        )
    if not panels:
        return None
    text = f"{BALANCED} An effect is the distance from the axis's own mean. {caption.conditions(table, spread=False)}"
    title = f"{table.layout.title}: the effect of each axis"
    return DisplayTable(table.layout.sweep, "effects", title, panels, text, " ".join(caption.footnotes(table)))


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
    judge = _validation_name(table).replace("Source validation", "The source's validation set")
    return [f"{judge} alone picks {chosen.row}, which scores {chosen.text} in {column}{when}."]
