"""Counts and lists in messages and captions."""

from collections.abc import Sequence

_MOST_NAMED = 10


def spreadsheet_text(text: str, guard: str = "'") -> str:
    """With `guard` before it, if a spreadsheet would run it as a formula."""
    return guard + text if text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@")) else text


def plural(count: int, one: str, several: str | None = None) -> str:
    """Such as `1 run` and `1,200 runs`. Give `several` if more changes than an s, as in `run is` and `runs are`."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def some_names(names: Sequence[str]) -> str:
    """The first few, with dots for the rest."""
    return ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
