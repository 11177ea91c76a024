"""Cells and runs as data frames, for CSV and Parquet."""

from collections.abc import Iterable

import pandas as pd
import pyarrow as pa

from orchestrator.report.table import Table
from orchestrator.tracking.records import RunRecord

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
    }
)
# Present in every export, whichever runs the store holds.
_RUN_COLUMNS = ["id", "state", "scale", "benchmark", "source", "seed", "method", "split", "lambda", "position", "lr"]


def cells_frame(tables: Iterable[Table]) -> pd.DataFrame:
    rows = [
        vars(cell)
        | {"table": t.layout.sweep, "scale": t.layout.scale, "overrides": "; ".join(t.layout.overrides)}
        | {"adaptation": place.adaptation}
        for t in tables
        for cell, place in zip(t.cells, t.layout.cells, strict=True)
    ]
    return pd.DataFrame(rows, columns=CELL_SCHEMA.names)


def runs_frame(records: Iterable[RunRecord]) -> pd.DataFrame:
    rows = [
        {"id": record.id, "state": record.state, "mlflow_run_id": record.mlflow_id, "error": record.error}
        | record.spec.parameters()
        | {key: value for key, value in record.tags.items() if key not in ("spec", "error", "outcome", "step")}
        | record.metrics
        for record in records
    ]
    return pd.DataFrame(rows, columns=list(dict.fromkeys(_RUN_COLUMNS + [key for row in rows for key in row])))


def csv(table: Table) -> str:
    """A line per cell."""
    frame = cells_frame([table])
    frame["run_ids"] = frame["run_ids"].map(lambda ids: f"[{' '.join(ids)}]")  # an id like 123e45 is no number
    for column in ("table", "row", "column"):
        # A spreadsheet would run text that starts like a formula.
        frame[column] = frame[column].str.replace(r"^([=+\-@])", r"'\1", regex=True)
    return frame.to_csv(index=False, lineterminator="\n")
