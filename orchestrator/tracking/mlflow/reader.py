"""Reading from MLflow: a run's curves and its artifacts. A store's own files are read without importing it."""

import tempfile
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.mlflow import database_check
from sdgbench.orchestrator.tracking.mlflow import internals as mlflow_internals
from sdgbench.orchestrator.tracking.mlflow.internals import Point
from sdgbench.orchestrator.tracking.records import Curves, RunRecord

if TYPE_CHECKING:
    from mlflow import MlflowClient

_REQUESTS_AT_ONCE = 8


def read_curves(store: Store, records: Collection[RunRecord], keys: set[str]) -> dict[str, Curves]:
    """Those of the given scores that each finished run has, by its id."""
    wanted = {record.mlflow_id: record for record in records if record.metrics}
    curves: dict[str, Curves] = {record.id: {} for record in wanted.values()}
    for mlflow_id, key, step, value in _points(store, wanted, keys) if wanted else ():
        if key in wanted[mlflow_id].metrics:
            curves[wanted[mlflow_id].id].setdefault(key, {})[step] = value
    for record in wanted.values():
        for key, curve in curves[record.id].items():
            # An attempt that failed after scoring may have left another value there.
            curve[int(record.tags["step"])] = record.metrics[key]
    return curves


def read_artifact(store: Store, record: RunRecord, path: str) -> bytes | None:
    if folder := store.artifacts_folder(record.spec, record.mlflow_id):
        file = folder / path
        return file.read_bytes() if file.is_file() else None
    from sdgbench.orchestrator.tracking.mlflow import database

    with database.explained(store), tempfile.TemporaryDirectory() as scratch:
        client = database.connect(store)
        if path not in [found.path for found in client.list_artifacts(record.mlflow_id, path.rpartition("/")[0])]:
            return None
        return Path(client.download_artifacts(record.mlflow_id, path, scratch)).read_bytes()


def _points(store: Store, wanted: dict[str, RunRecord], keys: set[str]) -> Iterator[Point]:
    if store.is_embedded and not store.is_redirected:
        database_check.check(store, curves=True)
        with database_check.explained(store):
            yield from mlflow_internals.points_directly(store.database, list(wanted), keys)
        return
    from sdgbench.orchestrator.tracking.mlflow import database

    with database.explained(store):
        if store.address.is_server:
            yield from _from_server(database.connect(store), wanted, keys)
        else:
            yield from mlflow_internals.metric_points(store.address, list(wanted), keys)


def _from_server(client: "MlflowClient", wanted: dict[str, RunRecord], keys: set[str]) -> Iterator[Point]:
    pairs = [(mlflow_id, key) for mlflow_id, record in wanted.items() for key in keys & record.metrics.keys()]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        histories = pool.map(lambda pair: client.get_metric_history(*pair), pairs)
        for (mlflow_id, key), history in zip(pairs, histories, strict=True):
            yield from ((mlflow_id, key, m.step, m.value) for m in sorted(history, key=lambda m: m.timestamp))
