"""Tables in LaTeX, ready for `\\input`. They need the booktabs package."""

import re

from orchestrator.report.table import Table

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's `\\`, LaTeX would take a bracket or a star for an argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
    }
)


def latex(table: Table) -> str:
    caption = f"{table.layout.title.removesuffix('.')}. {table.caption}".translate(_ESCAPES)
    label = re.sub(r"[^A-Za-z0-9]+", "-", table.layout.sweep)
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\label{{tab:{label}}}",
        "\n\\par\\medskip\n".join(map(_tabular, table.grids())),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _tabular(grid: list[list[str]]) -> str:
    header, *body = [" & ".join(text.translate(_ESCAPES) for text in row) + r" \\" for row in grid]
    lines = [
        rf"\begin{{tabular}}{{l{'c' * (len(grid[0]) - 1)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines)
