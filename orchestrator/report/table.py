"""A table as data."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

from sdgbench.orchestrator.evaluation.scores import common_name
from sdgbench.orchestrator.layout.table import ORACLES, CellLayout, Layout, default_rule
from sdgbench.orchestrator.report.cells import Cell, measure
from sdgbench.orchestrator.report.model_selection import Results, Rule


@dataclass(frozen=True)
class Table:
    results: Results
    rule: Rule = "last"
    row_rules: Mapping[str, Rule] = field(default_factory=dict)  # of the rows that depart from `rule`

    @classmethod
    def of(cls, results: Results, asked: Rule | None) -> "Table":
        layout = results.layout
        rule = asked or layout.select or default_rule(layout.protocol)
        own = {} if asked else {row: each for row, each in layout.row_rules.items() if each != rule}
        return cls(results, rule, own)

    def rule_of(self, row: str) -> Rule:
        return self.row_rules.get(row, self.rule)

    def under(self, rule: Rule) -> "Table":
        """With that rule for every row."""
        return replace(self, rule=rule, row_rules={})

    @cached_property
    def rules(self) -> set[Rule]:
        return {self.rule_of(cell.row) for cell in self.layout.cells if not cell.cited}

    @property
    def has_oracle(self) -> bool:
        return not self.rules.isdisjoint(ORACLES)

    @property
    def ranks_on_validation(self) -> bool:
        """Whether it is a grid whose settings the targets must not choose among."""
        return bool(self.layout.points) and not self.rules.issubset(ORACLES)

    @property
    def can_rank(self) -> bool:
        """Runs that end before the slower methods have fitted their sources show no row as better than another."""
        too_short = ("smoke",) if list(self.layout.domains) == ["demo"] else ("smoke", "small")  # the demo's default
        return self.layout.scale not in too_short

    def planned(self, cell: Cell) -> CellLayout:
        """Its place before any candidate was chosen."""
        return self._places[cell.row, cell.column]

    @cached_property
    def _places(self) -> dict[tuple[str, str], CellLayout]:
        return {(place.row, place.column): place for place in self.layout.cells}

    def on_validation(self, cell: Cell) -> Cell:
        """The score of its runs on the validation set that the rule looks at."""
        if self.rows.get(cell.row, {}).get(cell.column) is not cell:
            return self._on_validation(cell)
        if (key := (cell.row, cell.column)) not in self._validated:
            self._validated[key] = self._on_validation(cell)
        return self._validated[key]

    @cached_property
    def _validated(self) -> dict[tuple[str, str], Cell]:
        return {}

    def _on_validation(self, cell: Cell) -> Cell:
        rule = self.rule_of(cell.row)
        if rule not in ORACLES and cell.state == "measured":
            choices = {s: [self.results.chosen(rule, each)[1] for each in cell.place.seeds[s]] for s in cell.values}
            won = {
                reading.run: (choice.step, choice.score)
                for seed, own in choices.items()
                for reading, choice in zip(cell.place.seeds[seed], own, strict=True)
                if choice and choice.score is not None
            }
            runs = {seed: [reading.run for reading in cell.place.seeds[seed]] for seed in cell.values}
            if all(run in won for own in runs.values() for run in own):
                values = {seed: fmean(won[run][1] for run in own) for seed, own in runs.items()}
                return replace(cell, values=values, readings={**won})
        key = self.results.augmented_key if rule == "augmented-val" else self.results.validation_key
        seeds = {
            seed: [replace(reading, scores=[key(reading.scores[0])]) for reading in readings]
            for seed, readings in cell.place.seeds.items()
        }
        return self.measure(replace(cell.place, seeds=seeds))

    @property
    def layout(self) -> Layout:
        return self.results.layout

    def measure(self, place: CellLayout) -> Cell:
        return measure(place, self.results, self.rule_of(place.row))

    @cached_property
    def cells(self) -> list[Cell]:
        return [self.measure(place) for place in self.layout.cells]

    @cached_property
    def trainable_cells(self) -> list[Cell]:
        """Those that runs can fill, and so the ones that every count of cells is out of."""
        return [cell for cell in self.cells if cell.place.seeds]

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
        """The measured cells, best first. Where validation ranks them, those that have no such score are left out."""
        measured = [row[column] for row in self.rows.values() if row[column].state == "measured"]
        sign = 1 if column in self.errors else -1
        if not self.ranks_on_validation:
            return sorted(measured, key=lambda cell: sign * (cell.mean or 0))
        scores = {cell.row: self.on_validation(cell).mean for cell in measured}
        scored = [cell for cell in measured if scores[cell.row] is not None]
        return sorted(scored, key=lambda cell: sign * (scores[cell.row] or 0))

    @cached_property
    def summary_columns(self) -> list[str]:
        """Those that sum a row up. Of the columns that most begun rows have: the averages, or else all."""
        filled = Counter(cell.column for cell in self.cells if cell.run_ids)
        order = dict.fromkeys(cell.column for cell in self.cells)
        full = [column for column in order if 2 * filled[column] > max(filled.values(), default=0)]
        return [column for column in full if self.layout.columns[column].is_average] or full
