"""Sheets for the terminal and in Markdown."""

import re
import textwrap

from sdgbench.orchestrator.console import columns, ruled
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Panel

_EMPHASIS = {None: "{}", "best": "**{}**", "second": "<ins>{}</ins>"}


def texts(panel: Panel) -> list[list[str]]:
    """The header and then the rows."""
    return [[heading.plain for heading in panel.headings], *([entry.plain for entry in row] for row in panel.rows)]


def plain(sheet: DisplayTable) -> str:
    caption = textwrap.fill(f"{sheet.caption} {sheet.notes}", 100, break_on_hyphens=False, break_long_words=False)
    parts = [
        sheet.title if sheet.view else f"{sheet.sweep}: {sheet.title}",
        *(columns(texts(panel)) for panel in sheet.panels),
        caption,
    ]
    return "\n\n".join(parts + [f"To fill it: {sheet.command}"] * bool(sheet.command)) + "\n"


def markdown(sheet: DisplayTable) -> str:
    parts = [
        f"## {_escaped(sheet.title)}",
        *map(_piped, sheet.panels),
        _escaped(f"{sheet.caption} {sheet.notes}".strip()),
    ]
    if sheet.command:
        parts += ["To fill it:", textwrap.indent(sheet.command, "    ")]
    return "\n\n".join(parts) + "\n"


def _piped(panel: Panel) -> str:
    rows = [[_escaped(heading.plain) for heading in panel.headings], *(list(map(_marked, row)) for row in panel.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in ruled(rows))


def _marked(entry: DisplayCell) -> str:
    return f"{_EMPHASIS[entry.rank].format(_escaped(entry.text))} {entry.gain}".strip()


def _escaped(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|~#$])", r"\\\1", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
