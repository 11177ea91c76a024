"""What older formats of a store or a `train` folder lack, filled in as they are read. Only the newest is written.

Each function is pure, and returns a value of the newest format as it is. tests/stores/ has a store of each format.
"""

from dataclasses import replace

from sdgbench.orchestrator.evaluation.scores import Metric, ScoreKey
from sdgbench.orchestrator.layout import labels
from sdgbench.orchestrator.layout.table import ColumnLayout, Layout

OLDEST_FORMAT, NEWEST_FORMAT = 1, 3

_VERSION = "0.1.0"  # of all code that wrote formats 1 and 2
_TICKS = {"I": "I", "IF": "IF", "F": "F", "cons": "Cons."}  # the only ones in those formats
_TICKED_TABLES = ("II", "III")
_FIXED_EXAMPLE = "To see one table's runs, search for ``tags.`sdgbench.table.table-02` != ''``."


def layout(stored: Layout) -> Layout:
    """Format 1 may lack what describes the rows and columns, and format 2 lacks the headings of ticks."""
    if not stored.columns:
        stored = _with_rows(_with_columns(stored))
    if stored.components and not stored.ticks:
        stored = replace(stored, ticks=dict(_TICKS))
    return stored


def environment(spooled: dict[str, str]) -> dict[str, str]:
    """In formats 1 and 2, the start of a run waited in the spool without the version that trained it."""
    return {"version.sdgbench": _VERSION} | spooled


def description(stored: str, no_examples: str) -> str:
    """Format 1 gave an experiment the same example whatever it held, which counts as having none."""
    return stored.replace(_FIXED_EXAMPLE, no_examples)


def _with_columns(stored: Layout) -> Layout:
    """From the columns' names and their scores' keys."""
    keys, metrics = dict(stored.keys), dict[str, str]()
    for cell in stored.cells:
        for key in (key for readings in cell.seeds.values() for reading in readings for key in reading.scores):
            if key not in keys:
                keys[key] = ScoreKey.parse(key)
            metrics.setdefault(cell.column, keys[key].metric)
    columns = {
        name: ColumnLayout(
            labels.column_heading(name, cell.panel, cell.group),
            Metric.undeclared(metrics.get(name, "accuracy")),
            labels.names_average(name),
        )
        for name, cell in {cell.column: cell for cell in stored.cells}.items()
    }
    return replace(stored, keys=keys, columns=columns)


def _with_rows(stored: Layout) -> Layout:
    """From the rows' names."""
    trained = dict.fromkeys((cell.row for cell in stored.cells if not cell.cited), ())
    ticks = _TICKS if stored.published_table in _TICKED_TABLES else {}
    return replace(
        stored,
        plot_points=labels.plot_points(trained, stored.points),
        components=labels.components({cell.row for cell in stored.cells}, "O", ticks),
    )
