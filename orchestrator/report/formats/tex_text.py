"""Any text as LaTeX that pdflatex prints, with its default fonts and amssymb."""

import re
import unicodedata
from functools import lru_cache
from itertools import groupby

from sdgbench.orchestrator.report.formats.tex_maths import Symbol, formula, symbol

_REPLACEMENTS = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's `\\`, LaTeX would take a bracket or a star for an argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"ß": r"\ss{}", "æ": r"\ae{}", "œ": r"\oe{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": "{}`{}",
        "\N{EN DASH}": "--",
        "\N{EM DASH}": "---",
        "\N{HORIZONTAL ELLIPSIS}": r"\dots{}",
        "\N{LEFT SINGLE QUOTATION MARK}": "{}`",
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
        "\N{LEFT DOUBLE QUOTATION MARK}": "{}``",
        "\N{RIGHT DOUBLE QUOTATION MARK}": "''",
    }
)
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING, "`'^~=u.\"rHvc", strict=True))


@lru_cache(maxsize=4096)  # a large table repeats its texts
def escaped(text: str) -> str:
    """A character that those fonts lack is given by its code point, since it would stop the compilation."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    pieces = map(_replacement, re.finditer(r"(?P<minus>(?<![^ ])-(?=\d))|(?P<dash>-(?=-))|.", text))
    parts: list[str] = []
    for _, group in groupby(pieces, key=type):
        run = list(group)
        symbols = [piece for piece in run if isinstance(piece, Symbol)]
        parts += [formula(symbols)] if symbols else map(str, run)
    return "".join(parts)


def _replacement(match: re.Match[str]) -> str | Symbol:
    character = match[0]
    if match.lastgroup:
        return Symbol("-") if match["minus"] else "-{}"  # two hyphens would print as one dash
    if character in _REPLACEMENTS or " " <= character <= "~":
        return _REPLACEMENTS.get(character, character)
    if found := symbol(character):
        return found
    parts = unicodedata.normalize("NFKD", character)
    if parts.isascii() and parts.isalpha():  # a ligature, as copied from a PDF
        return parts
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
