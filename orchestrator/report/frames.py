"""Cells and runs as data frames, for CSV and Parquet."""

from collections.abc import Iterable

import pandas as pd

from orchestrator.report.table import Table
from orchestrator.tracking.records import RunRecord

_CELL_TYPES = {
    "table": "str",
    "row": "str",
    "column": "str",
    "mean": "float64",
    "std": "float64",
    "seeds": "int64",
    "state": "str",
    "scale": "str",
    "published": "float64",
    "run_ids": "object",
    "planned_seeds": "int64",
    "diverged_seeds": "int64",
    "overrides": "str",
}
# Present in every export, whichever runs the store holds.
_RUN_COLUMNS = ["id", "state", "scale", "benchmark", "source", "seed", "method", "split", "lambda", "position", "lr"]


def cells_frame(tables: Iterable[Table]) -> pd.DataFrame:
    rows = [
        vars(cell) | {"table": t.layout.sweep, "scale": t.layout.scale, "overrides": "; ".join(t.layout.overrides)}
        for t in tables
        for cell in t.cells
    ]
    return pd.DataFrame(rows, columns=list(_CELL_TYPES)).astype(_CELL_TYPES)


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
