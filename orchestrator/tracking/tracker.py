"""What a launch asks of the place that keeps its runs: MLflow for `run`, and plain files for `train`."""

from collections.abc import Sequence
from typing import Protocol

from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.tracking.files.folder_tracker import FolderTracker
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from sdgbench.orchestrator.tracking.mlflow.tracker import MlflowTracker
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.training.events import Event


class EventSink(Protocol):
    trouble: str | None  # why events are waiting

    def record(self, run: PlannedRun, event: Event) -> None:
        """The event is on disk when this returns."""

    def close(self, patience: float) -> int:
        """Returns how many events still wait."""


class Tracker(Protocol):
    """All but the first need the store's lock. Records are by run id."""

    def read_records(self) -> dict[str, RunRecord]: ...

    def recover(self) -> dict[str, RunRecord]:
        """Put right what the last writer left, however it ended."""

    def begin(
        self, plan: RunPlan, runs: Sequence[PlannedRun], records: dict[str, RunRecord], outdated: dict[str, RunRecord]
    ) -> None:
        """Get ready for these runs, and delete the `outdated` runs, which `records` no longer has."""

    def event_sink(self) -> EventSink:
        """After `begin`."""

    def correct_scores(self, record: RunRecord, scores: dict[str, float]) -> None:
        """Those of a finished run's last step. After `begin`."""

    def close_open_runs(self) -> dict[str, RunRecord]:
        """Mark the runs that did not end as interrupted."""


def tracker_of(store: StoreFiles) -> Tracker:
    if isinstance(store, TrainFolder):
        return FolderTracker(store)
    assert isinstance(store, Store)
    return MlflowTracker(store)
