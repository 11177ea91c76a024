"""The stored runs as a data frame."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

from sdgbench.orchestrator.spec import as_text
from sdgbench.orchestrator.tracking.records import RunRecord

# Present in every export, whichever runs the store holds.
_RUN_COLUMNS = ["id", "state", "scale", "benchmark", "source", "seed", "method", "split", "lambda", "position", "lr"]
_UNEXPORTED_TAGS = ("spec", "error", "outcome", "step", "table", "exhibit", "rung", "stopped")


def edited_between(records: Iterable[RunRecord]) -> list[str]:
    """The names of the parts whose code was not the same in all of these runs."""
    versions = Counter(part for part, _ in {each for record in records for each in record.spec.revisions.items()})
    return sorted({name for (_, name), count in versions.items() if count > 1})


def runs_frame(records: Iterable[RunRecord]) -> pd.DataFrame:
    rows = [
        {"id": record.id, "state": record.state, "mlflow_run_id": record.mlflow_id, "error": record.error}
        | record.spec.parameters()
        | {"revisions": record.spec.later_revisions()}
        | {key: value for key, value in record.tags.items() if key.partition(".")[0] not in _UNEXPORTED_TAGS}
        | record.metrics
        for record in records
    ]
    frame = pd.DataFrame(rows, columns=list(dict.fromkeys(_RUN_COLUMNS + [key for row in rows for key in row])))
    # Two plugins may give one name to a number and to a word, and a Parquet column has one type.
    mixed = [
        name for name in frame.columns if frame[name].dtype == object and frame[name].dropna().map(type).nunique() > 1
    ]
    return frame.assign(**{name: frame[name].map(as_text, na_action="ignore") for name in mixed})
