"""Training curves as the coordinates of small SVG charts. Matplotlib would take a second for every few rows."""

import math
from dataclasses import dataclass

from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from sdgbench.orchestrator.report.curves import Line, TrainingCurves

# The edges of the plot, within the page's SVG of 170 x 120.
_LEFT, _RIGHT, _TOP, _BOTTOM = 32, 158, 20, 102


@dataclass(frozen=True)
class Stroke:
    kind: str
    colour: str
    points: list[tuple[float, float]]
    summary: str  # shown on hovering


@dataclass(frozen=True)
class Chart:
    title: str
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]
    strokes: list[Stroke]


def colours(curves: TrainingCurves) -> dict[str, str]:
    sources = dict.fromkeys(line.source for lines in curves.rows.values() for line in lines)
    return {source: to_hex(colormaps["tab10"](number % 10)) for number, source in enumerate(sources)}


def charts(curves: TrainingCurves) -> dict[str, list[Chart]]:
    """Each row's loss and scores. Scores share one scale, while each method's loss is its own."""
    by_source = colours(curves)
    scores = {row: [line for line in lines if line.kind != "loss"] for row, lines in curves.rows.items()}
    shared = _values([line for lines in scores.values() for line in lines])
    drawn = {}
    for row, lines in curves.rows.items():
        losses = [line for line in lines if line.kind == "loss"]
        last = max((step for line in lines for step in line.points), default=1)
        both = [("Loss", losses, _values(losses)), (f"{curves.metric} (%)", scores[row], shared)]
        drawn[row] = [_chart(title, own, last, values, by_source) for title, own, values in both if _values(own)]
    return drawn


def _values(lines: list[Line]) -> list[float]:
    return [value for line in lines for value in line.points.values() if math.isfinite(value)]


def _chart(title: str, lines: list[Line], last: int, values: list[float], by_source: dict[str, str]) -> Chart:
    ticks = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(min(*values, 0), max(*values, 1e-9))
    low, high = float(ticks[0]), float(ticks[-1])

    def x(step: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * step / max(last, 1), 1)

    def y(value: float) -> float:
        return round(_BOTTOM + (_TOP - _BOTTOM) * (float(value) - low) / (high - low), 1)

    strokes = [
        Stroke(
            line.kind,
            by_source[line.source],
            [(x(step), y(value)) for step, value in line.points.items() if math.isfinite(value)],
            f"From {line.source}, {line.kind}: {line.points[max(line.points)]:.4g} at step {max(line.points):,}",
        )
        for line in lines
    ]
    return Chart(title, {f"{step:,}": x(step) for step in (0, last)}, {f"{t:g}": y(t) for t in ticks}, strokes)
