"""What a merge reads: a store, a bundle, or a folder that `train` wrote. Nothing in any is changed."""

from contextlib import ExitStack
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
from sdgbench.orchestrator.tracking.records import MERGING, read_records
from sdgbench.orchestrator.tracking.run_reader import RunReader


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
        records = FolderTracker(store).read_records() if isinstance(store, TrainFolder) else read_records(store)
        self.reader = RunReader(store, held)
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
