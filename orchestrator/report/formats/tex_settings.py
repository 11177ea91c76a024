"""The names of settings inside a label such as `CPerb, lambda=5` or `lambda 5`, for which a sweep gives LaTeX."""

import re
from collections.abc import Callable, Mapping


def with_settings(label: str, latex: Mapping[str, str], escape: Callable[[str], str]) -> str | None:
    """The label with that LaTeX, and with the rest escaped. None if it names no such setting."""
    if not latex:
        return None
    pieces = re.split(rf"(?:^|(?<=, ))({'|'.join(map(re.escape, latex))})(?=[= ]|$)", label)
    if len(pieces) == 1:
        return None
    return "".join(latex[piece] if number % 2 else escape(piece) for number, piece in enumerate(pieces))
