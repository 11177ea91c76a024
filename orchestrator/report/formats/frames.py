"""Cells and comparisons as data frames, for CSV and Parquet."""

from collections.abc import Iterable

import pandas as pd
import pyarrow as pa

from sdgbench.orchestrator.report.added_columns import added_columns
from sdgbench.orchestrator.report.anonymous import without_paths
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.comparisons import Comparison
from sdgbench.orchestrator.support import version

CELL_SCHEMA = pa.schema(
    {
        "table": pa.string(),
        "row": pa.string(),
        "column": pa.string(),
        "mean": pa.float64(),
        "std": pa.float64(),
        "seeds": pa.int64(),
        "state": pa.string(),
        "scale": pa.string(),
        "published": pa.float64(),
        "run_ids": pa.list_(pa.string()),
        "planned_seeds": pa.int64(),
        "diverged_seeds": pa.int64(),
        "overrides": pa.string(),
        "adaptation": pa.bool_(),
        "selection": pa.string(),
        "reason": pa.string(),
        "marks": pa.string(),
        "cited_from": pa.string(),
        "launch": pa.string(),
    }
)


def cells_frame(tables: Iterable[Table]) -> pd.DataFrame:
    rows = [
        {"table": t.layout.sweep, "scale": t.layout.scale, "overrides": "; ".join(t.layout.overrides)}
        | {name: getattr(cell, name) for name in ("row", "column", "mean", "std", "state", "run_ids", "reason")}
        | {"seeds": len(cell.values), "planned_seeds": len(cell.place.seeds), "diverged_seeds": len(cell.diverged)}
        | {"published": cell.place.printed, "adaptation": cell.place.adaptation, "selection": t.rule_of(cell.row)}
        | {"marks": " ".join(dict.fromkeys(mark.name for mark in cell.place.all_marks))}
        | {"cited_from": cell.place.quote and cell.place.quote.source}
        | {"launch": t.layout.launch_name if t.layout.is_as_launched else ""}
        for t in tables
        for cell in [*t.cells, *(each for column in added_columns(t) for each in column.cells.values())]
    ]
    return pd.DataFrame(rows, columns=CELL_SCHEMA.names)


def comparisons_frame(by_sweep: dict[str, list[Comparison]]) -> pd.DataFrame:
    rows = [
        {"table": sweep, "column": c.cell.column, "row": c.cell.row, "against": c.other.row, "verdict": c.verdict}
        | {"kind": "second" if c.is_top else "baseline", "seeds": c.difference.seeds, "difference": c.difference.mean}
        | dict(zip(("low", "high"), c.difference.interval or (), strict=False))
        | {"p": c.difference.p, "p_corrected": c.difference.corrected}
        for sweep, comparisons in by_sweep.items()
        for c in comparisons
    ]
    numbers = ["difference", "low", "high", "p", "p_corrected"]
    frame = pd.DataFrame(rows, columns=["table", "column", "row", "against", "kind", "seeds", *numbers, "verdict"])
    return frame.astype(dict.fromkeys(numbers, float))


def without_absolute_paths(frame: pd.DataFrame) -> pd.DataFrame:
    texts = {name: [each for each in frame[name].dropna().unique() if isinstance(each, str)] for name in frame}
    shortened = {name: dict(zip(own, without_paths(own), strict=True)) for name, own in texts.items()}
    changed = {str(name): own for name, own in shortened.items() if list(own) != list(own.values())}
    return frame.assign(**{name: frame[name].replace(own) for name, own in changed.items()})


def csv(table: Table) -> str:
    """A line per cell."""
    frame = cells_frame([table]).assign(sdgbench=version.describe())
    frame["run_ids"] = frame["run_ids"].map(lambda ids: f"[{' '.join(ids)}]")  # an id like 123e45 is no number
    for column in ("table", "row", "column", "scale", "overrides", "reason", "cited_from", "launch"):
        # A spreadsheet would run text that starts like a formula.
        frame[column] = frame[column].astype("string").str.replace(r"^(\s*[=+\-@])", r"'\1", regex=True)
    return frame.to_csv(index=False, lineterminator="\n")
