"""What the names of rows and columns say. They are read once, when a layout is made."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sdgbench.orchestrator.errors import choose, fold

# `lambda 5`, `K=3`, `MulMs 2+cons`, `PDEN, shots=4`
_POINT = re.compile(r"(?:(?P<before>.+), )?(?P<panel>[^ =]+)[ =](?P<x>[^+ ]+)(?P<after>\+.+)?")


@dataclass(frozen=True)
class PlotPoint:
    """Where a row stands on a line plot."""

    panel: str  # what its x-axis is called
    x: str
    line: str  # what tells it from the other rows at this x


def plot_points(rows: Mapping[str, Collection[str]], grid: Mapping[str, Mapping[str, str]]) -> dict[str, PlotPoint]:
    """`rows` has the items of the lists that each row sets, and `grid` each row's value on each axis."""
    if not grid:
        return {row: point for row, items in rows.items() if (point := _named_point(row, items))}
    axes = list(next(iter(grid.values())))
    varied = [axis for axis in axes if axis != "row" and len({values.get(axis) for values in grid.values()}) > 1]
    across = (varied or axes)[-1]
    points = {}
    for row, values in grid.items():
        others = [value if axis == "row" else f"{axis}={value}" for axis, value in values.items() if axis != across]
        points[row] = PlotPoint(across, values[across], ", ".join(others))
    return points


def _named_point(row: str, items: Collection[str]) -> PlotPoint | None:
    """A plus joins the items of a list, as in `routes O+I`, or else starts the name of a line, as in `K 2+cons`."""
    if not (named := _POINT.fullmatch(row)):
        return None
    x, after, listed = named["x"], (named["after"] or "").split("+")[1:], set(map(fold, items))
    while after and fold(named["x"]) in listed and fold(after[0]) in listed:
        x += f"+{after.pop(0)}"
    return PlotPoint(named["panel"], x, "+".join([named["before"] or "", *after]))


def components(rows: Collection[str], base: str, ticks: Collection[str]) -> dict[str, list[str]]:
    """The words of each row that is named by the base and some of the ticks, as in O+I+cons."""
    listed = {row: row.split("+") for row in rows if ticks}
    return {
        row: [first, *rest]
        for row, (first, *rest) in listed.items()
        if first == base and len(set(rest) & set(ticks)) == len(rest)
    }


def column_heading(name: str, panel: str, group: str) -> str:
    """Without the part that stands above it."""
    return name.removeprefix(f"{group} " if group else f"{panel}: ")


def choose_column(typed: str, columns: Collection[str], headings: Mapping[str, str]) -> str:
    """A column by its name, or by that of its domain. `headings` are by domain."""
    if typed not in columns:
        typed = next((text for name, text in headings.items() if fold(name) == fold(typed) and text in columns), typed)
    return choose("column", typed, columns)


def one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()


def names_average(column: str) -> bool:
    return column.split()[-1:] == ["Avg"]
