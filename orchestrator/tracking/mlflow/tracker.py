"""A launch's use of a store that has MLflow inside. `tracker.py` says what each method is for.

MLflow takes seconds to import, so it is imported late. Repeating a finished sweep writes nothing, and does without it.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.tracking import maintenance
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.mlflow import recovery
from sdgbench.orchestrator.tracking.recorder import use_tags
from sdgbench.orchestrator.tracking.records import RunRecord, read_records

if TYPE_CHECKING:
    from sdgbench.orchestrator.tracking.mlflow.spool_uploader import SpoolUploader
    from sdgbench.orchestrator.tracking.mlflow.writer import Writer


class MlflowTracker:
    def __init__(self, store: Store) -> None:
        self._store = store

    def read_records(self) -> dict[str, RunRecord]:
        return read_records(self._store)

    def recover(self) -> dict[str, RunRecord]:
        return recovery.recover(self._store)

    def begin(self, runs: Sequence[PlannedRun], to_do: Sequence[PlannedRun], records: dict[str, RunRecord]) -> None:
        self._read(records)
        for dataset in {run.spec.dataset for run in to_do}:
            self._writer.check(dataset)
        maintenance.drop_stale_files(self._store, runs, {run.spec.id for run in to_do}, records)
        if to_do or self._lacks_labels(runs):
            self._writer.label(runs, records)

    def label(self, runs: Sequence[PlannedRun], records: dict[str, RunRecord]) -> None:
        self._read(records)
        if self._lacks_labels(runs):
            self._writer.label(runs, records)

    def _read(self, records: dict[str, RunRecord]) -> None:
        self._records = records
        vars(self).pop("_writer", None)

    def _lacks_labels(self, runs: Sequence[PlannedRun]) -> bool:
        return any(use_tags(run.rows, self._records[run.spec.id].tags) for run in runs if run.spec.id in self._records)

    def event_sink(self) -> "SpoolUploader":
        from sdgbench.orchestrator.tracking.mlflow.spool_uploader import SpoolUploader

        return SpoolUploader(self._store, self._writer)

    def correct_scores(self, record: RunRecord, scores: dict[str, float]) -> None:
        from sdgbench.orchestrator.tracking.mlflow.database import explained

        with explained(self._store):
            self._writer.correct_scores(record, scores)

    def close_open_runs(self) -> dict[str, RunRecord]:
        return recovery.close_open_runs(self._store)

    @cached_property
    def _writer(self) -> "Writer":
        from sdgbench.orchestrator.tracking.mlflow.writer import Writer

        return Writer(self._store, self._records)
