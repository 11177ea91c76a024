"""The HTML in which a notebook shows our results. Names stay text."""

from html import escape

# MathJax would take what stands between two dollar signs for a formula.
_AS_TEXT = 'class="tex2jax_ignore mathjax_ignore"'


def html_table(rows: list[list[str]]) -> str:
    """The first row is the header."""
    header, *body = rows
    lines = "".join(_line("td", row) for row in body)
    return f"<table {_AS_TEXT}><thead>{_line('th', header)}</thead><tbody>{lines}</tbody></table>"


def html_paragraph(text: str, tag: str = "p") -> str:
    return f"<{tag} {_AS_TEXT}>{escape(text)}</{tag}>"


def _line(tag: str, texts: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"
