"""A grid's effects, and heat maps of its pairs of axes."""

import math
from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sdgbench.orchestrator.report.figures.canvas import COLUMN_INCHES, panels, short
from sdgbench.orchestrator.report.figures.scores import score_label, ticks
from sdgbench.orchestrator.report.marginals import Grid, Margin
from sdgbench.orchestrator.report.views.best_settings import BALANCED, validation_name
from sdgbench.orchestrator.support.files import safe_name

_MOST_MAPS = 15
_MOST_LABELLED = 12  # values of an axis


def grid_figures(grid: Grid) -> Iterator[tuple[str, Figure, str]]:
    """Each with its name and what it shows."""
    columns = grid.table.summary_columns
    effects: list[list[Margin]] = []
    for column in columns:
        by_kind: dict[bool, list[Margin]] = {}
        for margin in (margin for axis in grid.axes for margin in grid.margins(column, axis)):
            by_kind.setdefault(margin.is_of_validation, []).append(margin)
        effects += [margins for margins in by_kind.values() if len(margins) == len(grid.axes)]
    if not any(margin.means for row in effects for margin in row):
        return
    is_narrow = grid.table.layout.style.width == "column"
    if is_narrow:  # the axes stand below each other
        figure, axes = panels(len(grid.axes), len(effects), COLUMN_INCHES / len(effects), 2.3, sharey="col")
    else:
        figure, axes = panels(len(effects), len(grid.axes), 2.6 if len(grid.axes) > 1 else 4, 2.3, sharey="row")
    for row, margins in zip(axes.T if is_narrow else axes, effects, strict=True):
        for ax, margin in zip(row, margins, strict=True):
            if is_narrow or ax is row[0]:
                ax.set_ylabel(_label(grid, margin))
            values = grid.axes[margin.axes[0]]
            ax.plot([margin.means.get((value,), math.nan) for value in values], marker="o")
            ax.set(xlabel=short(margin.axes[0]), xlim=(-0.5, len(values) - 0.5))
            ticks(ax, grid.labels(margin.axes[0]), 32 // len(effects) if is_narrow else 36)
    yield "effects", figure, f"The effect of each axis. {BALANCED}"

    for pair in islice(combinations(grid.axes, 2), _MOST_MAPS):
        margins = [margin for column in columns for margin in grid.margins(column, *pair) if margin.means]
        if margins:
            height, width = (min(len(grid.axes[axis]), _MOST_LABELLED) for axis in pair)
            figure, axes = panels(
                len(margins), 1, COLUMN_INCHES if is_narrow else 2.4 + 0.5 * width, 1.1 + 0.3 * height
            )
            for ax, margin in zip(axes.flat, margins, strict=True):
                _heat_map(grid, margin, ax)
            text = f"{pair[0]} by {pair[1]}. A blank was not measured." + f" {BALANCED}" * (len(grid.axes) > 2)
            yield "-by-".join(map(safe_name, pair)), figure, text


def _label(grid: Grid, margin: Margin) -> str:
    if margin.is_of_validation:
        return f"{validation_name(grid.table)} (%), {short(margin.column)}"
    return score_label(grid.table, margin.column)


def _heat_map(grid: Grid, margin: Margin, ax: Any) -> None:
    down, across = (grid.axes[axis] for axis in margin.axes)
    means = np.array([[margin.means.get((y, x), math.nan) for x in across] for y in down])
    image = ax.imshow(means, aspect="auto", cmap="viridis", interpolation="nearest")
    ax.figure.colorbar(image, label=_label(grid, margin))
    ax.set(ylabel=short(margin.axes[0]), xlabel=short(margin.axes[1]))
    every = math.ceil(len(down) / _MOST_LABELLED)
    ax.set_yticks(range(0, len(down), every), [short(value) for value in grid.labels(margin.axes[0])[::every]])
    ticks(ax, grid.labels(margin.axes[1]))
    for (y, x), mean in np.ndenumerate(means) if max(means.shape) <= _MOST_LABELLED else ():
        if not math.isnan(mean):
            ax.text(x, y, f"{mean:.1f}", ha="center", va="center", color="black" if image.norm(mean) > 0.6 else "white")
