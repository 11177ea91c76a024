"""A table's summary under each selection rule, and what the oracle would have added."""

from typing import get_args

from sdgbench.orchestrator.layout.table import Rule
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.cells import measure
from sdgbench.orchestrator.report.differences import change_text
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Panel
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.names import row_name

_ORACLE = "the step with the best mean on the targets"
_DOMAINBED_ORACLE = "the last evaluated step, and looks at a held-out fifth of the target"


def selection_rules_view(table: Table) -> DisplayTable | None:
    shown = [row[column] for column in table.summary_columns for row in table.rows.values() if row[column].readings]
    rules: list[Rule] = ["last", "source-val", "oracle"]
    rules = [rule for rule in get_args(Rule) if rule in rules or rule in table.rules]
    by_rule = [
        [cell if rule == table.rule_of(cell.row) else measure(cell.place, table.results, rule) for rule in rules]
        for cell in shown
    ]
    if not by_rule:
        return None
    rows = [
        [
            row_name(table, cells[0].row),
            DisplayCell(cells[0].column),
            *map(DisplayCell.of, cells),
            DisplayCell(change_text(cells[rules.index("oracle")], cells[0])),
        ]
        for cells in by_rule
    ]
    names = ["Last step" if rule == "last" else rule.capitalize() for rule in rules]
    headings = [Heading(text) for text in ("Method", "Column", *names, "Oracle - last")]
    reasons = caption.not_applicable(cell for cells in by_rule for cell in cells)
    steps = max(len(table.results.evaluated_steps(cell.row, run)) for cell in shown for run in cell.readings)
    metric = table.metric_name(table.layout.columns)
    more = "; more would let the oracle gain more" * (not table.layout.protocol)
    sentences = [
        f"Source-val takes each run's step with the best {metric} on the source's validation set.",
        f"The oracle takes {_DOMAINBED_ORACLE if table.layout.protocol else _ORACLE}, which no real user has.",
        *["Among a row's candidates, the first two choose by validation, and the oracle by the targets."]
        * bool(table.layout.spaces),
        f"Runs were evaluated at up to {steps} steps{more}."
        if steps > 1
        else "Runs were evaluated only at their last step, so no rule has a choice"
        + " of step" * bool(table.layout.spaces)
        + ".",
        caption.scale(table),
        *caption.circumstances(table),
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
