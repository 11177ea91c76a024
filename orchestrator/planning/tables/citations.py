"""The numbers that a table takes from papers."""

from typing import NamedTuple

from sdgbench.orchestrator.benchmarks.base import AVERAGE
from sdgbench.orchestrator.errors import InputError, choose, located
from sdgbench.orchestrator.layout.table import Quote
from sdgbench.orchestrator.planning.expand.block import Block
from sdgbench.orchestrator.planning.expand.expansion import Expansion
from sdgbench.orchestrator.planning.sweep import cited_rows, published

_QUOTING = "To quote another paper, write cited: {from: ..., values: {...}}."


def quotes(expansion: Expansion, columns: list[str], headings: dict[str, str]) -> dict[str, dict[str, Quote]]:
    rows = {row.name: row.quoted for row in expansion.rows if row.quoted}
    beside_cperb = any(row.cited and not row.quoted for row in expansion.rows)
    symbols = cited_rows.symbols([row.source for row in rows.values()], beside_cperb)
    return {name: cited_rows.by_column(row, symbols[row.source], columns, headings) for name, row in rows.items()}


class Citation(NamedTuple):
    asked: str | None  # the table that the sweep or its benchmark names
    table: str | None  # the one that was measured with the sweep's backbone
    remarks: list[str]  # for the caption


def citation_of(expansion: Expansion) -> Citation:
    """A number that was measured with another backbone is no rival to the sweep's rows."""
    cited = [row.name for row in expansion.rows if row.cited and not row.quoted]
    if not cited:
        return Citation(None, None, [])
    asked = expansion.sweep.published or expansion.blocks[0].benchmark.cited_table
    if any(block.holds_out for block in expansion.blocks):
        raise InputError(
            f"{expansion.sweep.name}: the CPerb paper has no held-out domains to cite for {cited[0]}. {_QUOTING}"
        )
    blocks = [block for block in expansion.blocks if asked and block.benchmark.name in published.BENCHMARKS[asked]]
    if asked is None or not blocks:
        return Citation(asked, asked, [])
    backbones = sorted({point.resolved.spec.backbone.name for block in blocks for point in block.points})
    table, remarks = published.counterpart(asked, backbones), []
    if (metric := blocks[0].metric) != "accuracy":
        return Citation(asked, table, [f"Nothing is cited from the CPerb paper, which gives no {metric}."])
    if table and len(backbones) > 1:
        remarks.append(f"Cited rows were measured with {published.BACKBONES[table]}.")
    names = {row: cited_name(expansion.sweep.name, Citation(asked, table, []), row) for row in cited}
    if lacking := [row for row in cited if table is None or names[row] not in published.tables()[table]]:
        remarks.append(
            f"Nothing is cited for {'; '.join(lacking)}: Table {asked} of the CPerb paper was measured with "
            f"{published.BACKBONES[asked]}, and not with {' or '.join(backbones)}."
        )
    return Citation(asked, table, remarks)


def cited_name(sweep: str, citation: Citation, row: str) -> str:
    if citation.asked is None:
        raise InputError(f"{sweep}: the row {row!r} is cited, but no `published` table is named. {_QUOTING}")
    tables = list(dict.fromkeys(filter(None, [citation.table, citation.asked])))
    names = {name: None for table in tables for name in published.tables()[table]}
    with located(sweep):
        return choose(f"row of Table {' or '.join(tables)}", row, names, _QUOTING)


def published_values(block: Block, table: str | None, row: str) -> dict[str, float | None]:
    """The paper's values, if they are about this benchmark and metric."""
    if (
        table is None
        or block.holds_out
        or block.metric != "accuracy"
        or block.benchmark.name not in published.BENCHMARKS[table]
    ):
        return {}
    # The paper's average is over all sources, so it does not belong beside an average over some.
    partial = len(block.sources) < len(block.benchmark.sources)
    values = published.tables()[table].get(row, {})
    return {column: value for column, value in values.items() if not (partial and column == AVERAGE)}
