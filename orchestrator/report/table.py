"""A table as data."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sdgbench.orchestrator.evaluation.scores import common_name
from sdgbench.orchestrator.planning.layout import CellLayout, Layout
from sdgbench.orchestrator.report.cells import Cell, measure
from sdgbench.orchestrator.report.model_selection import Results, Rule


@dataclass(frozen=True)
class Table:
    results: Results
    rule: Rule = "last"

    @property
    def layout(self) -> Layout:
        return self.results.layout

    def measure(self, place: CellLayout) -> Cell:
        return measure(place, self.results, self.rule)

    @cached_property
    def cells(self) -> list[Cell]:
        return [self.measure(place) for place in self.layout.cells]

    @cached_property
    def rows(self) -> dict[str, dict[str, Cell]]:
        """The cells by row and column."""
        rows: dict[str, dict[str, Cell]] = {}
        for cell in self.cells:
            rows.setdefault(cell.row, {})[cell.column] = cell
        return rows

    def symbols(self, row: str) -> str:
        """Those of the row's marks. They follow its name wherever that is shown."""
        marks = [mark for cell in self.rows[row].values() for mark in cell.place.all_marks]
        return "".join(dict.fromkeys(mark.symbol for mark in marks))

    def label(self, row: str) -> str:
        return row + self.symbols(row)

    @property
    def has_results(self) -> bool:
        return any(cell.run_ids for cell in self.cells)

    @cached_property
    def begun_rows(self) -> list[str]:
        """Those with results, or all in a table without any. The further views leave the others out."""
        return [row for row, cells in self.rows.items() if any(c.run_ids for c in cells.values())] or list(self.rows)

    @cached_property
    def errors(self) -> set[str]:
        """The columns in which lower is better."""
        return {name for name, column in self.layout.columns.items() if not column.metric.higher_is_better}

    def metric_name(self, columns: Iterable[str]) -> str:
        return common_name(self.layout.columns[column].metric.name for column in columns)

    def ranked(self, column: str) -> list[Cell]:
        """The measured cells, best first."""
        measured = [row[column] for row in self.rows.values() if row[column].state == "measured"]
        return sorted(measured, key=lambda cell: cell.mean or 0, reverse=column not in self.errors)

    @cached_property
    def summary_columns(self) -> list[str]:
        """Those that sum a row up. Of the columns that most begun rows have: the averages, or else all."""
        filled = Counter(cell.column for cell in self.cells if cell.run_ids)
        order = dict.fromkeys(cell.column for cell in self.cells)
        full = [column for column in order if 2 * filled[column] > max(filled.values(), default=0)]
        return [column for column in full if self.layout.columns[column].is_average] or full
