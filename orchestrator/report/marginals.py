"""A grid's means along some of its axes."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.table import Table


@dataclass(frozen=True)
class Margin:
    axes: tuple[str, ...]
    column: str
    means: dict[tuple[str, ...], float]  # by the values on those axes
    combinations: int  # of the other axes, over which each mean is taken
    is_of_validation: bool


@dataclass(frozen=True)
class Grid:
    table: Table

    @cached_property
    def axes(self) -> dict[str, list[str]]:
        """The values of each axis that has several."""
        values: dict[str, dict[str, None]] = {}
        for point in self.table.layout.points.values():
            for axis, value in point.items():
                values.setdefault(axis, {})[value] = None
        return {axis: list(found) for axis, found in values.items() if len(found) > 1}

    def labels(self, axis: str) -> list[str]:
        """Its values, each with the marks that all of its lines have."""
        table, found = self.table, dict[str, list[str]]()
        for row, point in table.layout.points.items():
            if any(cell.place.seeds for cell in table.rows[row].values()):
                found.setdefault(point[axis], []).append(table.symbols(row))
        shared = {
            value: "".join(sign for sign in lines[0] if all(sign in line for line in lines))
            for value, lines in found.items()
        }
        return [value + shared.get(value, "") for value in self.axes[axis]]

    def ranked(self, column: str) -> list[Cell]:
        """Without the rows that no axis applies to, as those of checkpoints."""
        return [cell for cell in self.table.ranked(column) if cell.row in self.table.layout.points]

    def margins(self, column: str, *axes: str) -> list[Margin]:
        """That of validation, by which to choose a value, if there is one. Then that of the targets."""
        validation = self.margin(column, *axes, of_validation=True) if self.table.ranks_on_validation else None
        return [*([validation] if validation and validation.means else []), self.margin(column, *axes)]

    def margin(self, column: str, *axes: str, of_validation: bool = False) -> Margin:
        """Every mean is over the same seeds and settings of the other axes, so that a gap favours no value."""
        found: dict[tuple[str, ...], dict[tuple[tuple[str, ...], int], float]] = {}
        for row, point in self.table.layout.points.items():
            cell = self.table.rows[row][column]
            if of_validation and cell.state == "measured":
                cell = self.table.on_validation(cell)
            if cell.state == "measured":
                others = tuple(value for axis, value in point.items() if axis not in axes)
                scores = found.setdefault(tuple(point[axis] for axis in axes), {})
                scores.update({(others, seed): score for seed, score in cell.values.items()})
        shared = set.intersection(*map(set, found.values())) if found else set()
        means = {values: fmean(scores[each] for each in shared) for values, scores in found.items() if shared}
        return Margin(axes, column, means, len({others for others, _ in shared}), of_validation)
