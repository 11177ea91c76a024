"""Code as text without comments or layout, the same under every version of Python.

`ast.unparse` gives such a text, but for the quotes in f-strings. Where 3.11 writes `f"{d['a']}"`, the early patches of
3.12 and 3.13 write `f'{d['a']}'`. So f-strings are written here, and run ids use the spelling of 3.11. The first
release used that of whichever Python ran it, so the other is kept for finding its runs.
"""

import ast
import copy
from typing import Literal

Style = Literal["3.11", "3.12.0"]

_LONG_QUOTES = ['"""', "'''"]
_QUOTES = ["'", '"', *_LONG_QUOTES]


def spelled(tree: ast.AST, style: Style = "3.11") -> str:
    return ast.unparse(_Speller(style, inside=False).visit(copy.deepcopy(tree)))


def spellings(tree: ast.AST) -> list[str]:
    """Today's, and then those that the first release may have stored."""
    return list(dict.fromkeys([spelled(tree), spelled(tree, "3.12.0"), _native(tree)]))


def _native(tree: ast.AST) -> str:
    try:
        return ast.unparse(tree)
    except ValueError:  # 3.11 cannot write an unprintable character between an f-string's braces
        return spelled(tree)


class _Speller(ast.NodeTransformer):
    """Turns strings into names, which `ast.unparse` writes as they are. `inside` is between an f-string's braces."""

    def __init__(self, style: Style, inside: bool) -> None:
        self._style = style
        self._unescaped = inside and style == "3.11"

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if self._unescaped and isinstance(node.value, str):
            return ast.Name((node.kind or "") + _literal(node.value))
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        pieces = [(self._piece(value), isinstance(value, ast.Constant)) for value in node.values]
        return ast.Name(
            "f" + (_literal("".join(text for text, _ in pieces)) if self._unescaped else self._joined(pieces))
        )

    def _piece(self, node: ast.expr, in_format: bool = False) -> str:
        if isinstance(node, ast.JoinedStr):
            return "".join(self._piece(value, in_format) for value in node.values)
        if isinstance(node, ast.FormattedValue):
            # The test of a conditional expression gets brackets in just the cases in which a field does.
            field = ast.IfExp(_Speller(self._style, inside=True).visit(node.value), ast.Name(""), ast.Name(""))
            text = ast.unparse(field).removeprefix(" if ").removesuffix(" else ")
            conversion = f"!{chr(node.conversion)}" if node.conversion != -1 else ""
            format_spec = f":{self._piece(node.format_spec, in_format=True)}" if node.format_spec else ""
            return "{" + " " * text.startswith("{") + text + conversion + format_spec + "}"
        escapes = {"{": "{{", "}": "}}"}
        if in_format and self._style != "3.11":
            escapes["\n"] = "\\n"
        return "".join(escapes.get(character, character) for character in ast.literal_eval(node))

    def _joined(self, pieces: list[tuple[str, bool]]) -> str:
        quotes, texts = _QUOTES, []
        for text, is_literal in pieces:
            if is_literal or self._style == "3.11":
                text, fitting = _escaped(text, quotes, kept="" if is_literal else "\n\t")
                if not set(fitting) & set(quotes):
                    return self._in_long_quotes(pieces)
                quotes = fitting
            texts.append(text)
        return quotes[0] + "".join(texts) + quotes[0]

    def _in_long_quotes(self, pieces: list[tuple[str, bool]]) -> str:
        texts = [repr(f'"{text}')[2:-1] if is_literal or self._style == "3.11" else text for text, is_literal in pieces]
        return "'''" + "".join(texts) + "'''"


def _literal(text: str) -> str:
    text, quotes = _escaped(text, _QUOTES, kept="\n\t")
    return quotes[0] + text + quotes[0]


def _escaped(text: str, quotes: list[str], kept: str) -> tuple[str, list[str]]:
    """The text as it stands between quotes, and those of `quotes` that can enclose it, the best first."""
    body = "".join(
        c if c in kept or (c.isprintable() and c != "\\") else c.encode("unicode_escape").decode() for c in text
    )
    fitting = [quote for quote in quotes if quote not in body and (quote in _LONG_QUOTES or "\n" not in body)]
    if not fitting:
        mark, body = repr(text)[0], repr(text)[1:-1]
        return body, [quote for quote in quotes if mark in quote][:1] or [mark]
    fitting.sort(key=lambda quote: body.endswith(quote[0]))
    return (f"{body[:-1]}\\{body[-1]}" if body.endswith(fitting[0][0]) else body), fitting
