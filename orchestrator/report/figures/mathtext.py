"""A sweep's LaTeX for settings, in a figure's labels. Matplotlib sets the formulas itself, so no TeX is run."""

import re
from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser

from sdgbench.orchestrator.report.formats.tex_settings import with_settings


def typeset(figure: Figure, latex: Mapping[str, str]) -> Figure:
    """A setting keeps its name if its LaTeX is more than words and formulas that matplotlib knows."""
    known = {name: source for name, source in latex.items() if _can_set(source)}
    for ax in figure.axes if known else ():
        legend = ax.get_legend()
        for text in [ax.xaxis.label, ax.yaxis.label, *(legend.get_texts() if legend else ())]:
            if source := with_settings(text.get_text(), known, _escaped):
                text.set(text=source, parse_math=True)
        rows = [text.get_text() for text in ax.get_yticklabels()]  # of bars
        sources = [with_settings(row, known, _escaped) for row in rows]
        if any(sources):
            labels = [source or _escaped(row) for source, row in zip(sources, rows, strict=True)]
            ax.set_yticks(ax.get_yticks(), labels, parse_math=True)
    return figure


def _can_set(source: str) -> bool:
    if re.search(r"[\\{}~]", "".join(source.split("$")[::2])):
        return False
    try:
        MathTextParser("path").parse(source)
    except (ValueError, RecursionError):
        return False
    return True


def _escaped(text: str) -> str:
    return text.replace("$", r"\$")
