"""A launch's use of a store that has MLflow inside. `tracker.py` says what each method is for."""

from collections.abc import Collection, Sequence

from sdgbench.orchestrator.planning.plan import Plan
from sdgbench.orchestrator.tracking import database, maintenance, reader
from sdgbench.orchestrator.tracking.merge import without_half_merged
from sdgbench.orchestrator.tracking.records import Curves, RunRecord, read_records
from sdgbench.orchestrator.tracking.spool_uploader import SpoolUploader
from sdgbench.orchestrator.tracking.store import Store
from sdgbench.orchestrator.tracking.writer import Writer
from sdgbench.orchestrator.training.job import Job


class MlflowTracker:
    def __init__(self, store: Store) -> None:
        self._store = store

    def read_records(self) -> dict[str, RunRecord]:
        return read_records(self._store)

    def read_curves(self, records: Collection[RunRecord], keys: set[str]) -> dict[str, Curves]:
        return reader.read_curves(self._store, records, keys)

    def recover(self) -> dict[str, RunRecord]:
        return without_half_merged(self._store, maintenance.recover(self._store))

    def begin(
        self, plan: Plan, jobs: Sequence[Job], records: dict[str, RunRecord], outdated: dict[str, RunRecord]
    ) -> None:
        self._writer = Writer(self._store, records)
        for dataset in {job.run.spec.dataset for job in jobs}:
            self._writer.check(dataset)
        maintenance.forget(self._store, outdated.values())
        maintenance.drop_stale_files(self._store, plan, {job.run.spec.id for job in jobs}, records)
        self._writer.label(plan.runs, records)

    def event_sink(self) -> SpoolUploader:
        return SpoolUploader(self._store, self._writer)

    def correct_scores(self, record: RunRecord, scores: dict[str, float]) -> None:
        with database.explained(self._store):
            self._writer.correct_scores(record, scores)

    def close_open_runs(self) -> dict[str, RunRecord]:
        return maintenance.close_open_runs(self._store)
