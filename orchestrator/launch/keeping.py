"""What a launch does with each event of its jobs, and with their claims."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sdgbench.orchestrator.errors import FULL_DISK, HaltError
from sdgbench.orchestrator.execution.executor import Key
from sdgbench.orchestrator.launch.claims import Claims
from sdgbench.orchestrator.launch.progress import LaunchProgress
from sdgbench.orchestrator.tracking.asked import asked_tags
from sdgbench.orchestrator.tracking.files.retraining import Retraining
from sdgbench.orchestrator.tracking.files.spool import SpooledEvent
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.recorder import use_tags
from sdgbench.orchestrator.tracking.records import RUNG, STOPPED, RunRecord
from sdgbench.orchestrator.tracking.tracker import EventSink
from sdgbench.orchestrator.training.events import (
    LAST_EVENTS,
    RESULTS,
    Cancelled,
    Diverged,
    Event,
    Failed,
    Finished,
    Printed,
    Saved,
    Started,
)
from sdgbench.orchestrator.training.job import Job, average_name


class Keeper:
    """Also the queue's gate."""

    def __init__(
        self,
        store: StoreFiles,
        records: Mapping[str, RunRecord],
        sink: EventSink,
        claims: Claims,
        progress: LaunchProgress,
    ) -> None:
        self._store, self._records, self._sink, self._claims, self._progress = store, records, sink, claims, progress
        self._ended: set[str] = set()  # and still claimed

    def admits(self, job: Job) -> bool:
        if not (is_taken := self._claims.take(job)):
            self._progress.leave_out(job)
            if job.run.spec.id not in self._claims.cancelled:
                self._store.say_once("Another launch has taken some of these runs, so the count leaves them out.")
        return is_taken

    def cancelled(self) -> set[str]:
        """It is asked often, which is the time to release the runs whose results have all been stored."""
        stored = {run_id for run_id in self._ended if not self._sink.holds(run_id)}
        self._claims.release(stored)
        self._ended -= stored
        return self._claims.cancelled

    def keep(self, job: Job, event: Event) -> None:
        run_id = job.run.spec.id
        if isinstance(event, Failed) and event.lacked == "room in the store":
            raise self._store.full()
        if isinstance(event, Saved):  # MLflow keeps nothing of it
            return
        # Such a job must leave the run's scores, and what captions say of their hardware, as they are.
        if job.only_predicts and isinstance(event, Started):
            return
        if job.only_predicts and isinstance(event, Finished):
            stored = {each.key for each in job.run.evaluations}
            event = replace(event, metrics={k: v for k, v in event.metrics.items() if k in stored}, class_tables={})
        entry = SpooledEvent.of(job.run, event)
        if isinstance(event, Finished) and not job.only_predicts:
            entry.tags = asked_tags(job.run)
        try:
            if job.replaces:
                self._keep_apart(job, entry)
            else:
                self._sink.add(entry)
            if isinstance(event, RESULTS):
                self._store.checkpoint(run_id).unlink(missing_ok=True)
            if isinstance(event, LAST_EVENTS) and not (isinstance(event, Failed) and event.retried):
                self._claims.driver.ended.add([run_id])
                self._ended.add(run_id)
        except OSError as error:
            if error.errno in FULL_DISK:
                raise self._store.full() from None
            raise HaltError(f"cannot write to the store: {error}") from None

    def _keep_apart(self, job: Job, entry: SpooledEvent) -> None:
        retraining, event = Retraining(self._store, entry.spec.id), entry.event
        if isinstance(event, Started) and not retraining.checkpoint.exists():
            retraining.discard()
        if isinstance(event, Diverged) and not job.is_rerun:  # only further scores were asked for
            retraining.discard()
            event = entry.event = Failed(f"a loss or a score was not finite by step {event.step}", "")
        if isinstance(event, Printed | Failed):
            self._sink.add(entry.model_copy(update={"is_of_retraining": True}))
        if isinstance(event, RESULTS):
            entry.tags |= self._lasting_tags(job)
        if not isinstance(event, Failed | Cancelled):
            retraining.keep(entry)
        if isinstance(event, RESULTS):
            retraining.replace_stored(self._sink.add)

    def _lasting_tags(self, job: Job) -> dict[str, str]:
        """The tables that use the run, and a search's decisions unless the run was compared anew."""
        starts = ("table.",) if job.run.groups else ("table.", RUNG, STOPPED)
        tags = {key: value for key, value in self._records[job.run.spec.id].tags.items() if key.startswith(starts)}
        return tags | use_tags(job.run.rows, tags)


def run_paths(jobs: Sequence[Job], store: StoreFiles) -> dict[Key, Path]:
    paths: dict[Key, Path] = {}
    for job in jobs:
        spec, apart = job.run.spec, Retraining(store, job.run.spec.id)
        paths["checkpoint", spec.id] = apart.checkpoint if job.replaces else store.checkpoint(spec.id)
        for name in [spec.id, *(average_name(spec.id, each.key) for each in job.run.averages)]:
            stored = paths["weights", name] = store.weights(name)
            paths["new weights", name] = apart.folder / stored.name if job.replaces else stored
        if spec.parent:
            paths["weights", spec.parent.id] = store.weights(spec.parent.id)
    return paths
