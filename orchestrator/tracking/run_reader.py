"""Reading whole runs from a store or from a folder that `train` wrote. Nothing in either is changed."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from sdgbench.orchestrator.tracking.mlflow import database_check
from sdgbench.orchestrator.tracking.mlflow.internals import whole_run_directly
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.tracking.whole_run import WholeRun

if TYPE_CHECKING:
    from sdgbench.orchestrator.tracking.mlflow.whole_runs import WholeRunReader


class RunReader:
    def __init__(self, store: StoreFiles, held: ExitStack) -> None:
        self._store, self._held = store, held

    @cached_property
    def _mlflow(self) -> "WholeRunReader":
        """`train` does without MLflow, and a store's own database is read faster without it."""
        from sdgbench.orchestrator.tracking.mlflow.whole_runs import WholeRunReader

        assert isinstance(self._store, Store)
        return WholeRunReader(self._store, self._held)

    def read(self, record: RunRecord) -> WholeRun:
        if isinstance(self._store, TrainFolder):
            return self._store.read_run(record.id)
        if isinstance(self._store, Store) and self._store.is_embedded and not self._store.is_redirected:
            with database_check.explained(self._store):
                if run := whole_run_directly(self._store.database, record.mlflow_id):
                    return run
        return self._mlflow.read(record.mlflow_id)

    def artifacts(self, record: RunRecord) -> AbstractContextManager[Path]:
        """A folder with all of the run's."""
        if isinstance(self._store, TrainFolder):
            return nullcontext(self._store.run_artifacts(record.id))
        if folder := self._store.artifacts_folder(record.spec, record.mlflow_id):
            return nullcontext(folder)
        return self._mlflow.downloaded_artifacts(record.mlflow_id)
