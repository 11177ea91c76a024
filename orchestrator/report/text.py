"""Tables for the terminal and in Markdown."""

import re
import textwrap

from orchestrator.report.table import Table


def aligned(rows: list[list[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[text.ljust(width) for text, width in zip(row, widths, strict=True)] for row in rows]


def columns(rows: list[list[str]]) -> str:
    """Rows under a ruled header. Nothing is cut to fit the terminal, so no number loses a digit."""
    header, *body = aligned(rows)
    return "\n".join("  ".join(row).rstrip() for row in [header, ["-" * len(text) for text in header], *body])


def plain(table: Table) -> str:
    caption = textwrap.fill(table.caption, 100, break_on_hyphens=False, break_long_words=False)
    return "\n\n".join([f"{table.layout.sweep}: {table.layout.title}", *map(columns, table.grids()), caption]) + "\n"


def markdown(table: Table) -> str:
    parts = [f"## {_escaped(table.layout.title)}", *map(_piped, table.grids()), _escaped(table.caption)]
    return "\n\n".join(parts) + "\n"


def _piped(grid: list[list[str]]) -> str:
    header, *body = aligned([[_escaped(text) for text in row] for row in grid])
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["-" * len(text) for text in header], *body])


def _escaped(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|~#$])", r"\\\1", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
