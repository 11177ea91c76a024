"""Reading whole runs from a store or from a folder that `train` wrote. Nothing in either is changed."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.tracking.whole_run import WholeRun


class RunReader:
    def __init__(self, store: StoreFiles, held: ExitStack, has_runs: bool) -> None:
        """A store without runs may have no database to open."""
        self._store = store
        if isinstance(store, Store) and has_runs:
            from sdgbench.orchestrator.tracking.mlflow.whole_runs import WholeRunReader  # `train` does without MLflow

            self._mlflow = WholeRunReader(store, held)

    def read(self, record: RunRecord) -> WholeRun:
        if isinstance(self._store, TrainFolder):
            return self._store.read_run(record.id)
        return self._mlflow.read(record.mlflow_id)

    def artifacts(self, record: RunRecord) -> AbstractContextManager[Path]:
        """A folder with all of the run's."""
        if isinstance(self._store, TrainFolder):
            return nullcontext(self._store.run_artifacts(record.id))
        if folder := self._store.artifacts_folder(record.spec, record.mlflow_id):
            return nullcontext(folder)
        return self._mlflow.downloaded_artifacts(record.mlflow_id)
