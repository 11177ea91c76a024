"""Figures of a table's own cells."""

import math
from collections.abc import Iterable
from itertools import cycle, product
from typing import Any

from matplotlib.figure import Figure

from sdgbench.orchestrator.evaluation.scores import capitalised
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.figures.canvas import panels, short
from sdgbench.orchestrator.report.table import Table

_MARKERS = "osD^v<>P"
_LEVELS = list(product(["grey", "black", "tan"], ["--", ":", "-."]))  # colours and dashes


def score_label(table: Table, column: str) -> str:
    """Such as `Avg accuracy (%)`. A source's column is no accuracy on that domain, and must not read as one."""
    cell = next(row[column] for row in table.rows.values() if row[column].run_ids)
    source, metric = table.results.records[cell.run_ids[0]].spec.source, table.metric_name([column])
    scored = {table.layout.keys[key].domain for readings in cell.place.seeds.values() for key in readings[0].scores}
    if column == table.layout.headings.get(source) and source not in scored:
        return f"Target {metric} (%), from {short(column)}"
    return short(column) if column.endswith(metric) else f"{short(column)} {metric} (%)"


def bars(table: Table) -> tuple[Figure, str]:
    columns = table.summary_columns
    rows = [row for row in table.rows.values() if next(iter(row.values())).state != "cited"]
    down, across = (len(columns), 1) if table.layout.style.width == "column" else (1, len(columns))
    figure, axes = panels(down, across, 3.4, 0.7 + 0.24 * len(rows), sharey=True)
    for ax, column in zip(axes.flat, columns, strict=True):
        cells, best = [row[column] for row in rows], table.ranked(column)[:1] if table.can_rank else []
        colours = ["C1" if cell in best else "C0" for cell in cells]
        spreads = [cell.spread or math.nan for cell in cells]
        ax.barh(range(len(cells)), [cell.mean or 0 for cell in cells], xerr=spreads, color=colours)
        for y, cell in enumerate(cells):
            end = (cell.mean or 0) + (cell.spread or 0), y
            ax.annotate(cell.text, end, xytext=(3, 0), textcoords="offset points", va="center")
        ax.set_yticks(range(len(cells)), [short(cell.row) + table.symbols(cell.row) for cell in cells])
        ax.set(xlabel=score_label(table, column), ylim=(len(cells) - 0.4, -0.6))
        ax.margins(x=0.25)
    best_by = "best on validation" if table.ranks_on_validation else "best"
    return figure, f"The {best_by} is orange." if table.can_rank else ""


def lines(table: Table, target: str | None) -> tuple[Figure, str]:
    """A panel for each name that rows give a value of. Other rows are level lines."""
    points = table.layout.plot_points
    columns = _plotted_columns(table, target, variants=len({point.line for point in points.values()}))
    series: dict[str, dict[str, dict[str, Cell]]] = {}  # by panel, line and x
    for (row, point), column in product(points.items(), columns):
        name = ", ".join(filter(None, [point.line, column * (len(columns) > 1)]))
        series.setdefault(point.panel, {}).setdefault(name, {})[point.x] = table.rows[row][column]
    if not series:
        return bars(table)
    across = len(series) if len(series) < 4 else math.ceil(len(series) / 2)
    if table.layout.style.width == "column":
        across = 1
    figure, axes = panels(math.ceil(len(series) / across), across, 3.4, 2.5, sharey=True)
    for ax in axes.flat[len(series) :]:
        ax.remove()
    for ax, (panel, by_line) in zip(axes.flat, series.items(), strict=False):
        values = _in_order(x for cells in by_line.values() for x in cells)
        for number, (name, cells) in enumerate(by_line.items()):
            label = f"{panel}{name}" if name.startswith("+") or not name else name
            symbols = "".join(dict.fromkeys("".join(table.symbols(cell.row) for cell in cells.values())))
            _line(ax, values, cells, marker=_MARKERS[number % len(_MARKERS)], label=short(label) + symbols)
        others = [row for row in table.rows if row not in points and len(columns) == 1]
        for row, (colour, dashes) in zip(others, cycle(_LEVELS)):
            if (level := table.rows[row][columns[0]].mean) is not None:
                ax.axhline(level, color=colour, linestyle=dashes, linewidth=1, label=short(row) + table.symbols(row))
        ax.set(xlabel=short(panel), ylabel=_shared_label(table, columns))
        ticks(ax, values)
        if len(ax.get_legend_handles_labels()[0]) > 1:
            ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1, handletextpad=0.4)
    return figure, "Values are evenly spaced, and a gap is a point that was not measured."


def ticks(ax: Any, values: list[str], room: int = 36) -> None:
    """At most about a dozen, at 0, 1, 2 and so on. They are slanted if they have more characters than `room`."""
    every = math.ceil(len(values) / 12)
    slanted = {"rotation": 35, "ha": "right"} if sum(map(len, values[::every])) > room else {}
    ax.set_xticks(range(0, len(values), every), [short(value) for value in values[::every]], **slanted)


def _plotted_columns(table: Table, target: str | None, variants: int) -> list[str]:
    """With one source, columns are targets. Each gets a line, unless lines already tell variants of a row apart."""
    measured = list(dict.fromkeys(cell.column for cell in table.cells if cell.state == "measured"))
    if target in measured:
        return [target]
    sources = {table.results.records[run].spec.source for cell in table.cells for run in cell.readings}
    return measured if len(sources) == 1 and variants < 2 else table.summary_columns


def _shared_label(table: Table, columns: list[str]) -> str:
    if len(columns) == 1:
        return score_label(table, columns[0])
    return f"{capitalised(table.metric_name(columns))} (%)"


def _in_order(values: Iterable[str]) -> list[str]:
    """Numbers rise, wherever their rows stand. Names keep the table's order."""
    distinct = list(dict.fromkeys(values))
    try:
        return sorted(distinct, key=float)
    except ValueError:
        return distinct


def _line(ax: Any, values: list[str], cells: dict[str, Cell], **style: str) -> None:
    placed = {number: cells[x] for number, x in enumerate(values) if x in cells}
    means = [math.nan if cell.mean is None else cell.mean for cell in placed.values()]
    spreads = [math.nan if cell.spread is None else cell.spread for cell in placed.values()]
    ax.errorbar(list(placed), means, spreads, **style)
