"""Numbers that a sweep quotes from another paper."""

import re
from dataclasses import dataclass

from sdgbench.orchestrator.errors import InputError, located
from sdgbench.orchestrator.layout.labels import choose_column, one_line
from sdgbench.orchestrator.layout.table import Quote
from sdgbench.orchestrator.planning.sweep import yaml_reader
from sdgbench.orchestrator.planning.sweep.yaml_reader import Entry

_NUMBER = r"(\d{0,6}[.,]?\d{1,6})\s*%?"
_VALUE = re.compile(rf"([-\N{{MINUS SIGN}}]?){_NUMBER}(?:\s*(?:±|\+/?-)\s*{_NUMBER})?", re.ASCII)
_NO_VALUE = re.compile(r"[-\N{EN DASH}\N{EM DASH}~]+|n/?a|none|null", re.IGNORECASE)
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class QuotedRow:
    source: str
    values: dict[str, Entry]  # by the column, as it was typed


def read(stated: Entry) -> QuotedRow:
    entries = yaml_reader.with_keys(stated, "cited", ["from", "values"])
    if not all(key in entries and entries[key].value for key in ("from", "values")):
        raise InputError(
            f"{stated.where}: quoted numbers need their source and their columns, as in "
            'cited: {from: "Their paper, Table 2", values: {Photo: 60.1}}'
        )
    with located(entries["from"].where):
        source = one_line(yaml_reader.text(entries["from"].value, "from"))
    return QuotedRow(source, yaml_reader.mapping(entries["values"].value, f"{entries['values'].where}: values"))


def symbols(sources: list[str], beside_cperb: bool) -> dict[str, str]:
    """A dagger for each source, numbered if the table has several. The CPerb paper keeps the plain one."""
    distinct = list(dict.fromkeys(sources))
    numbered = len(distinct) + beside_cperb > 1
    return {source: "†" + str(n).translate(_RAISED) * numbered for n, source in enumerate(distinct, start=1)}


def by_column(row: QuotedRow, symbol: str, columns: list[str], headings: dict[str, str]) -> dict[str, Quote]:
    """No value is derived from others, since a paper may average in its own way."""
    quotes: dict[str, Quote] = {}
    for typed, entry in row.values.items():
        with located(entry.where):
            if typed.isdigit() and not entry.value:
                raise InputError(f"{typed!r} stands alone. Between braces a comma ends a value, so write 60.1.")
            if (column := choose_column(typed, columns, headings)) in quotes:
                raise InputError(f"the column {column!r} is repeated")
            quotes[column] = Quote(row.source, symbol, *_numbers(entry.value, column))
    return {column: quotes.get(column, Quote(row.source, symbol)) for column in columns}


def _numbers(typed: object, column: str) -> tuple[str | None, str | None]:
    text = one_line(yaml_reader.text(typed, column))
    if _NO_VALUE.fullmatch(text):
        return None, None
    if not (found := _VALUE.fullmatch(text)):
        raise InputError(f"{column} cannot be {text!r}. Quote a number such as 60.1 or 60.1 ± 0.4, or - for none.")
    sign, mean, spread = found.groups()
    return "-" * bool(sign) + mean.replace(",", "."), spread and spread.replace(",", ".")
