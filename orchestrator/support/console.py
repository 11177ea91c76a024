"""The terminal: messages and progress on standard error, and rows in columns."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from sdgbench.orchestrator.support import heartbeat

T = TypeVar("T")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def counted(items: Iterable[T], doing: str, total: int) -> Iterator[T]:
    """The items, with a running count if going through them takes more than a moment."""
    live = sys.stderr.isatty()
    due, shown = time.monotonic() + 2, False
    for number, item in enumerate(items, start=1):
        yield item
        heartbeat.beat()
        if time.monotonic() >= due or (shown and number == total):
            line = f"{doing}: {number:,}/{total:,}"
            print(line, end="\r" if live and number < total else "\n", file=sys.stderr, flush=True)
            due, shown = time.monotonic() + (0.2 if live else 30), True


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 2 * 3600 else f"{seconds / 3600:,.0f} h"


def columns(rows: list[list[str]]) -> str:
    """Rows under a ruled header. Nothing is cut to fit the terminal, so no number loses a digit."""
    return "\n".join("  ".join(row).rstrip() for row in ruled(rows))


def ruled(rows: list[list[str]]) -> list[list[str]]:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    header, *body = [[text.ljust(width) for text, width in zip(row, widths, strict=True)] for row in rows]
    return [header, ["-" * width for width in widths], *body]
