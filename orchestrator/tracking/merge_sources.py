"""Reading whole runs from a store or from a folder that `train` wrote. Nothing in either is changed."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.files import absolute
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.folder_tracker import FolderTracker
from sdgbench.orchestrator.tracking.files.retraining import ended_retrainings
from sdgbench.orchestrator.tracking.files.run_files import run_files
from sdgbench.orchestrator.tracking.files.spool import Spool
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from sdgbench.orchestrator.tracking.files.verification import refuse_damaged
from sdgbench.orchestrator.tracking.mlflow.whole_runs import WholeRunReader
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
        if waiting := len(Spool(store.spool)) + len(ended_retrainings(store)):
            raise InputError(
                f"{store.folder} has {plural(waiting, 'result')} that its MLflow has not taken yet. Repeat its last "
                "`sdgbench run`, which delivers them."
            )
        refuse_damaged(store)
        self.store = store
        self._reader: WholeRunReader | None = None
        if isinstance(store, TrainFolder):
            records = FolderTracker(store).read_records()
        else:
            records = read_records(store)
            self._reader = WholeRunReader(store, held) if records else None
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
        assert self._reader is not None
        return self._reader.read(record.mlflow_id)

    def artifacts(self, record: RunRecord) -> AbstractContextManager[Path]:
        """A folder with all of the run's."""
        if folder := self.store.artifacts_folder(record.spec, record.mlflow_id):
            return nullcontext(folder)
        assert self._reader is not None
        return self._reader.downloaded_artifacts(record.mlflow_id)
