"""Any text as LaTeX that pdflatex prints, with its default fonts and amssymb."""

import re
import unicodedata

_MATH = {
    "±": r"\pm",
    "\N{MULTIPLICATION SIGN}": r"\times",
    "\N{MINUS SIGN}": "-",
    "\N{MICRO SIGN}": r"\mu",
    "·": r"\cdot",
    "≤": r"\leq",
    "≥": r"\geq",
    "≈": r"\approx",
    "∞": r"\infty",
    "→": r"\rightarrow",
    "↑": r"\uparrow",
    "↓": r"\downarrow",
    "✓": r"\checkmark",
    "†": r"^\dagger",
    "‡": r"^\ddagger",
    "§": r"^\S",
    "¶": r"^\P",
    "°": r"^\circ",
    "²": "^2",
}
_REPLACEMENTS = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's `\\`, LaTeX would take a bracket or a star for an argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {character: f"${command}$" for character, command in _MATH.items()}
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
_GREEK = "βδεζηθκλμξπτφχψω\u03b1\u03b3\u03b9\u03bd\u03c1\u03c3\u03c5ΓΔΘΛΞΠΣΦΨΩ"  # those with a command of their name
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING, "`'^~=u.\"rHvc", strict=True))


def escaped(text: str) -> str:
    """A character that those fonts lack is given by its code point, since it would stop the compilation."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub(r"(?P<minus>(?<![^ ])-(?=\d))|(?P<dash>-(?=-))|.", _replacement, text)


def _replacement(match: re.Match[str]) -> str:
    character = match[0]
    if match.lastgroup:
        return "$-$" if match["minus"] else "-{}"  # two hyphens would print as one dash
    if character in _REPLACEMENTS or " " <= character <= "~":
        return _REPLACEMENTS.get(character, character)
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.title() if character.isupper() else name.lower()}$"
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
