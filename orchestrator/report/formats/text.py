"""Tables for the terminal and in Markdown."""

import re
import textwrap

from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Panel, placeholders
from sdgbench.orchestrator.support.console import columns, ruled

_EMPHASIS = {None: "{}", "best": "**{}**", "second": "<ins>{}</ins>"}


def texts(panel: Panel) -> list[list[str]]:
    """The header and then the rows."""
    return [[heading.plain for heading in panel.headings], *([shown.plain for shown in row] for row in panel.rows)]


def plain(display: DisplayTable) -> str:
    caption = textwrap.fill(display.text_below, 100, break_on_hyphens=False, break_long_words=False)
    parts = [
        display.title if display.view or display.title == display.sweep else f"{display.sweep}: {display.title}",
        *(columns(texts(panel)) for panel in display.panels),
        caption,
    ]
    if display.command:
        parts.append("\n".join([f"To fill it: {display.command}", *placeholders(display.command)]))
    return "\n\n".join(parts) + "\n"


def markdown(display: DisplayTable) -> str:
    parts = [
        f"## {_escaped(display.title)}",
        *map(_piped, display.panels),
        _escaped(display.text_below),
    ]
    if display.own_caption:
        parts.append(f"<!-- {_escaped(display.caption)} -->")
    if display.command:
        parts += ["To fill it:", textwrap.indent(display.command, "    "), *placeholders(display.command)]
    return "\n\n".join(parts) + "\n"


def _piped(panel: Panel) -> str:
    rows = [[_escaped(heading.plain) for heading in panel.headings], *(list(map(_marked, row)) for row in panel.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in ruled(rows))


def _marked(shown: DisplayCell) -> str:
    return f"{_EMPHASIS[shown.rank].format(_escaped(shown.text))} {shown.gain}".strip()


def _escaped(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|~#$])", r"\\\1", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
