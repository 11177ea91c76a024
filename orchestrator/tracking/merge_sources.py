"""Reading whole runs from a store or from a folder that `train` wrote. Nothing in either is changed."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mlflow import MlflowClient

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.files import absolute
from sdgbench.orchestrator.tracking.files.run_files import run_files
from sdgbench.orchestrator.tracking.files.spool import Spool
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.train_folder import FolderTracker, TrainFolder
from sdgbench.orchestrator.tracking.files.verification import refuse_damaged
from sdgbench.orchestrator.tracking.mlflow import database
from sdgbench.orchestrator.tracking.records import MERGING, RunRecord, read_records
from sdgbench.orchestrator.tracking.whole_run import WholeRun


def opened(folder: Path) -> Store | TrainFolder:
    store = TrainFolder(folder) if TrainFolder.is_at(folder) else Store(folder)
    if not store.exists:
        raise InputError(f"{absolute(folder)} is neither a store nor a folder that `sdgbench train` wrote")
    return store


class Source:
    def __init__(self, store: Store | TrainFolder, held: ExitStack) -> None:
        if store.has_driver():
            raise InputError(
                f"{store.folder} is in use by a launch. Merge it when that has ended. If none is running, delete its "
                "driver.txt."
            )
        if waiting := len(Spool(store.spool)):
            raise InputError(
                f"{store.folder} has {waiting:,} results that its MLflow has not taken yet. Repeat its last "
                "`sdgbench run`, which delivers them."
            )
        refuse_damaged(store)
        self.store = store
        self._client: MlflowClient | None = None
        if isinstance(store, TrainFolder):
            records = FolderTracker(store).read_records()
        else:
            records = read_records(store)
            self._client = held.enter_context(database.reading(store)) if records else None
        self.records = {run_id: record for run_id, record in records.items() if MERGING not in record.tags}
        self.layouts = store.layouts()
        self.files = run_files(store)
        datasets = {record.spec.dataset for record in self.records.values()}
        datasets.update(*(layout.domains for layout in self.layouts))
        self.pins = {dataset: store.pinned_data(dataset) for dataset in sorted(datasets)}
        if unknown := [r.spec.dataset for r in self.records.values() if not self.pins[r.spec.dataset]]:
            raise InputError(
                f"{store.folder} has runs on {unknown[0]}, but its datasets/ folder lacks the fingerprints of that "
                "data. Copy the whole folder again."
            )

    def read(self, record: RunRecord) -> WholeRun:
        if isinstance(self.store, TrainFolder):
            return self.store.read_run(record.id)
        assert self._client is not None
        with database.explained(self.store):
            return read_whole_run(self._client, record.mlflow_id)

    @contextmanager
    def artifacts(self, record: RunRecord) -> Iterator[Path]:
        """A folder with all of the run's."""
        store = self.store
        if folder := store.artifacts_folder(record.spec, record.mlflow_id):
            yield folder
        else:
            assert self._client is not None
            assert isinstance(store, Store)
            with tempfile.TemporaryDirectory(prefix="sdgbench-") as scratch:
                with database.explained(store):
                    self._client.download_artifacts(record.mlflow_id, "", scratch)
                yield Path(scratch)


def read_whole_run(client: MlflowClient, mlflow_id: str) -> WholeRun:
    run = client.get_run(mlflow_id)
    points = [point for key in run.data.metrics for point in client.get_metric_history(mlflow_id, key)]
    return WholeRun(
        name=run.info.run_name or "",
        status=run.info.status,
        start=run.info.start_time,
        end=run.info.end_time,
        tags=run.data.tags,
        parameters=run.data.params,
        points=[(point.key, point.value, point.timestamp, point.step) for point in points],
    )
