"""Each row against the baseline, and the best against the second."""

from dataclasses import dataclass, replace

from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Panel, signed
from sdgbench.orchestrator.report.statistics import LEAST_SEEDS, Difference, corrected, p_text, paired
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.names import row_name
from sdgbench.orchestrator.support.wording import plural


@dataclass(frozen=True)
class Comparison:
    cell: Cell
    other: Cell
    is_top: bool  # the best against the second, and not a row against the baseline
    difference: Difference
    lower_is_better: bool

    @property
    def verdict(self) -> str:
        difference = self.difference
        if self.cell.readings == self.other.readings:
            return "the same runs"
        if difference.p is None:
            return "too few seeds" if difference.seeds < LEAST_SEEDS else "no spread to judge by"
        if not difference.is_significant:
            return "within seed noise"
        return "better" if ((difference.mean or 0) < 0) == self.lower_is_better else "worse"


def compare(table: Table) -> list[Comparison]:
    if not table.can_rank:
        return []
    pairs = []
    for column in table.summary_columns:
        base, ranked = table.rows[table.layout.baseline][column], table.ranked(column)
        cells = [row[column] for row in table.rows.values() if row[column].state == base.state == "measured"]
        pairs += [(cell, base, False) for cell in cells if cell is not base]
        pairs += [(ranked[0], ranked[1], True)] if len(ranked) > 1 else []
    tests = [paired(one.values, other.values) for one, other, _ in pairs]
    # The best and the second may be a row and the baseline, which is one test and not two.
    names = [(one.column, frozenset([one.row, other.row])) for one, other, _ in pairs]
    family = dict(zip(names, tests, strict=True))
    adjusted = dict(zip(family, corrected(list(family.values())), strict=True))
    return [
        Comparison(*pair, replace(test, corrected=adjusted[name].corrected), pair[0].column in table.errors)
        for pair, test, name in zip(pairs, tests, names, strict=True)
    ]


def comparisons_view(table: Table, comparisons: list[Comparison]) -> DisplayTable | None:
    if not comparisons:
        return None
    headings = [Heading(text) for text in ("Column", "Difference", "95% interval", "p, corrected", "Seeds", "Verdict")]
    titles = {
        False: f"Against {table.label(table.layout.baseline)}",
        True: f"Best against second{', on validation' * table.ranks_on_validation}",
    }
    panels = [
        Panel([Heading(title), *headings], rows, labels=2)
        for is_top, title in titles.items()
        if (rows := [_row(table, each) for each in comparisons if each.is_top == is_top])
    ]
    tested = {(c.cell.column, frozenset([c.cell.row, c.other.row])) for c in comparisons if c.difference.p is not None}
    sentences = ["Differences in points, paired by seed."]
    if tested:
        sentences.append(
            f"Two-sided t-tests. The p-values, not the intervals, are corrected for this table's "
            f"{plural(len(tested), 'comparison')} (Benjamini-Hochberg), and a verdict needs p < 0.05. "
            "Within seed noise does not mean equal: more seeds may tell."
        )
    if any(each.difference.seeds < LEAST_SEEDS for each in comparisons):
        sentences.append(f"Too few seeds: a test needs {LEAST_SEEDS} that both rows have.")
    if all(each.is_top for each in comparisons):
        sentences.append(f"The baseline, {table.layout.baseline}, has no measured score.")
    text = " ".join([*sentences, caption.conditions(table, spread=False)])
    title = f"{table.layout.title}: differences and seed noise"
    return DisplayTable(table.layout.sweep, "statistics", title, panels, text, " ".join(caption.footnotes(table)))


def _row(table: Table, comparison: Comparison) -> list[DisplayCell]:
    difference, p = comparison.difference, comparison.difference.corrected
    name, decimals = row_name(table, comparison.cell.row), table.layout.style.decimals
    if comparison.is_top:
        name = DisplayCell(f"{name.text} vs {table.label(comparison.other.row)}")
    texts = [
        comparison.cell.column,
        "-" if difference.mean is None else signed(difference.mean, decimals),
        "-" if difference.interval is None else " to ".join(signed(end, decimals) for end in difference.interval),
        p_text(p),
        str(difference.seeds),
        comparison.verdict,
    ]
    return [name, *map(DisplayCell, texts)]
