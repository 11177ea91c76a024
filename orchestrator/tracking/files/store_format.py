"""Which format a store needs. It stays at the first for as long as the first release reads it rightly."""

import re
from collections.abc import Iterable

from sdgbench.orchestrator.evaluation.scores import Metric
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.spec import RunSpec

FIRST, NEWEST = 1, 2

_IN_PLACE_OF_ACCURACY = ("balanced-accuracy", "macro-f1")


def needed_format(layouts: Iterable[Layout], specs: Iterable[RunSpec] = ()) -> int:
    """The first release skips fields that it does not know, so it takes a checkpoint for a run of ERM."""
    return (
        NEWEST
        if any(spec.checkpoint or spec.several or spec.protocol for spec in specs) or any(map(_is_misread, layouts))
        else FIRST
    )


def _is_misread(layout: Layout) -> bool:
    """By the first release. A `table` block is not: that release prints the plain table, with a true caption."""
    metrics = {column.metric for column in layout.columns.values()}
    return (
        # It drops the mark, and credits a quoted row to the CPerb paper.
        any(cell.marks or cell.quote for cell in layout.cells)
        # It takes an average's name for the metric, and a diverged one's NaN for a score.
        or any(not re.fullmatch(r"(stage_\d+)?", key.readout) for key in layout.keys.values())
        # It would show the first candidate for the chosen one, and take several sources for one.
        or bool(layout.searches)
        # Its footnote names the wrong table.
        or layout.cited_table not in (None, layout.published_table)
        # It ranks and selects in the wrong direction.
        or any(metric != Metric.undeclared(metric.name) for metric in metrics)
        # Its captions call these accuracy.
        or any(metric.name in _IN_PLACE_OF_ACCURACY for metric in metrics)
    )
