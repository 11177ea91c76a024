"""A table's summary under each selection rule, and what the oracle would have added."""

from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.cells import Cell, measure
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Panel, signed
from sdgbench.orchestrator.report.model_selection import RULES
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.names import row_name


def selection_rules_view(table: Table) -> DisplayTable | None:
    shown = [row[column] for column in table.summary_columns for row in table.rows.values() if row[column].readings]
    by_rule = [[measure(cell.place, table.results, rule) for rule in RULES] for cell in shown]
    if not by_rule:
        return None
    rows = [
        [
            row_name(table, last.row),
            DisplayCell(last.column),
            *map(DisplayCell.of, (last, honest, oracle)),
            DisplayCell(_gain(oracle, last)),
        ]
        for last, honest, oracle in by_rule
    ]
    headings = [Heading(text) for text in ("Method", "Column", "Last step", "Source-val", "Oracle", "Oracle - last")]
    reasons = caption.not_applicable(cell for cells in by_rule for cell in cells)
    steps = max(len(table.results.evaluated_steps(cell.row, run)) for cell in shown for run in cell.readings)
    metric = table.metric_name(table.layout.columns)
    sentences = [
        f"Source-val takes each run's step with the best {metric} on the source's validation set.",
        "The oracle takes the step with the best mean on the targets, which no real user has.",
        f"Runs were evaluated at up to {steps} steps; more would let the oracle gain more."
        if steps > 1
        else "Runs were evaluated only at their last step, so no rule has a choice.",
        caption.scale(table),
        *caption.circumstances(table, selects=True),
    ]
    title = f"{table.layout.title}: what selecting on the targets would add"
    return DisplayTable(
        table.layout.sweep,
        "selection",
        title,
        [Panel(headings, rows, labels=2)],
        " ".join(sentences),
        " ".join([*caption.footnotes(table), *reasons]),
    )


def _gain(oracle: Cell, last: Cell) -> str:
    return "-" if oracle.mean is None or last.mean is None else signed(oracle.mean - last.mean, last.style.decimals)
