"""What a launch asks of the place that keeps its runs: MLflow for `run`, and plain files for `train`."""

from collections.abc import Sequence
from typing import Protocol

from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.tracking.files.folder_tracker import FolderTracker
from sdgbench.orchestrator.tracking.files.spool import SpooledEvent
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from sdgbench.orchestrator.tracking.mlflow.tracker import MlflowTracker
from sdgbench.orchestrator.tracking.records import RunRecord


class EventSink(Protocol):
    trouble: str | None  # why events are waiting

    def add(self, entry: SpooledEvent) -> None:
        """The event is on disk when this returns."""

    def holds(self, run_id: str) -> bool:
        """Whether events of that run still wait."""

    def close(self, patience: float) -> int:
        """Returns how many events still wait."""


class Tracker(Protocol):
    """All but `read_records` and `event_sink` need the store's lock. Records are by run id."""

    def read_records(self) -> dict[str, RunRecord]: ...

    def recover(self) -> dict[str, RunRecord]:
        """Put right what earlier writers left, however they ended."""

    def begin(self, runs: Sequence[PlannedRun], to_do: Sequence[PlannedRun], records: dict[str, RunRecord]) -> None:
        """Get ready to train. Of a plan's runs, `runs` are those that no other launch has touched since `records`."""

    def label(self, runs: Sequence[PlannedRun], records: dict[str, RunRecord]) -> None:
        """Tag the stored ones with the tables that use them. `begin` does so too."""

    def event_sink(self) -> EventSink:
        """After `begin`."""

    def correct_scores(self, record: RunRecord, scores: dict[str, float]) -> None:
        """Those of a finished run's last step. After `begin` or `label`."""

    def close_open_runs(self) -> dict[str, RunRecord]:
        """Mark the runs that did not end, and are not claimed, as interrupted."""


def tracker_of(store: StoreFiles) -> Tracker:
    if isinstance(store, TrainFolder):
        return FolderTracker(store)
    assert isinstance(store, Store)
    return MlflowTracker(store)
