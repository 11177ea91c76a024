"""The stored runs as a data frame. It imports no `models`, so it works beside a user's own models.py."""

import warnings
from collections import Counter
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import pandas as pd

from sdgbench.orchestrator.planning.spec import as_text
from sdgbench.orchestrator.tracking.records import RunRecord, read_records
from sdgbench.orchestrator.tracking.store import Store

# Present in every export, whichever runs the store holds.
_RUN_COLUMNS = ["id", "state", "scale", "benchmark", "source", "seed", "method", "split", "lambda", "position", "lr"]
_UNEXPORTED_TAGS = ("spec", "error", "outcome", "step", "table", "exhibit")


def load_runs(store: str | PathLike[str] = "sdgbench-store", tracking_uri: str | None = None) -> pd.DataFrame:
    """A row for each run in the store, and a column for each setting and each score at the last step.

    Runs that did not finish are there too, with their `state` and no scores. `tracking_uri` is needed only to give a
    password, since a store remembers where its runs are. Raises `InputError` if there is no such store, and warns if
    a part's code changed between runs.
    """
    records = read_records(Store.existing(Path(store), tracking_uri)).values()
    versions = Counter(part for part, _ in {each for record in records for each in record.spec.revisions.items()})
    if edited := sorted({name for (_, name), count in versions.items() if count > 1}):
        message = f"The code of {' and '.join(edited)} changed between these runs. The column `revisions` tells which."
        warnings.warn(message, stacklevel=2)
    return runs_frame(records)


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
