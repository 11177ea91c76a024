"""Running a launch's jobs, and sending what they tell to the store and the screen."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sdgbench.orchestrator.errors import FULL_DISK, HaltError, InputError
from sdgbench.orchestrator.execution.executor import Executor, Key, Listener
from sdgbench.orchestrator.execution.local import LocalExecutor
from sdgbench.orchestrator.execution.queue import Queue
from sdgbench.orchestrator.execution.replicas import share_of
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest, TrialResources
from sdgbench.orchestrator.launch.progress import LaunchProgress
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.tracking.tracker import EventSink, Tracker
from sdgbench.orchestrator.training.events import Diverged, Event, Failed, Finished, Saved, Started, Stopped
from sdgbench.orchestrator.training.job import Job, WorkerConfig, average_name

# How long the end of a launch waits for MLflow. A job scheduler that sent SIGTERM will not wait long for us.
_PATIENCE, _PATIENCE_WHEN_STOPPED = 120, 10


def run_trials(
    jobs: Sequence[Job],
    worker: WorkerConfig,
    request: ResourceRequest,
    share: TrialResources,
    nodes: Sequence[Node],
    store: StoreFiles,
    tracker: Tracker,
    records: Mapping[str, RunRecord],
    listener: Listener | None = None,
) -> bool:
    """Returns when MLflow has every event, and says whether Ctrl-C or the deadline cut the jobs short."""
    least = min((share_of(job, share, request) for job in jobs), key=lambda each: each.replicas)
    slots = min(least.slots(nodes), request.most_at_once or len(jobs), len(jobs))
    say(f"Starting the trials: {slots} at a time, with {least} each.")
    if request.is_local and any(job.run.groups for job in jobs):
        say("Early stopping needs Ray Tune, which this launch does not use, so every candidate runs to its end.")
        jobs = [replace(job, run=replace(job.run, groups=frozenset())) for job in jobs]
    queue, uploader = Queue(jobs, share, request), tracker.event_sink()
    halt: HaltError | None = None
    has_started = False
    try:
        # A bar that redraws itself would write over a debugger's prompt.
        with suppress(KeyboardInterrupt), LaunchProgress(jobs, not request.is_local, store.progress) as progress:

            def listen(job: Job, event: Event) -> None:
                nonlocal has_started
                is_late = time.monotonic() >= worker.deadline
                # The first job starts however late it is, so that every repetition gets further.
                if is_late and isinstance(event, Started) and has_started:
                    raise KeyboardInterrupt
                has_started |= isinstance(event, Started)
                _keep(job, event, store, uploader)
                progress.update(job, event)
                if listener:
                    listener(job, event)
                if is_late and isinstance(event, Saved):
                    raise KeyboardInterrupt

            _executor(jobs, worker, request, nodes[0], store, records).run(queue, listen)
    except HaltError as error:
        halt = error
    finally:
        waiting = uploader.close(_PATIENCE if queue.is_done and not halt else _PATIENCE_WHEN_STOPPED)
    if halt:
        if not waiting:
            with suppress(InputError):  # what halted the launch is the thing to report
                tracker.close_open_runs()
        raise halt
    if waiting:
        results = plural(waiting, "result waits", "results wait")
        raise HaltError(f"{results} in {store.spool} for the next `run`: {uploader.trouble}")
    return not queue.is_done


def _executor(
    jobs: Sequence[Job],
    worker: WorkerConfig,
    request: ResourceRequest,
    machine: Node,
    store: StoreFiles,
    records: Mapping[str, RunRecord],
) -> Executor:
    if request.is_local:
        return LocalExecutor(worker, machine, _paths(jobs, store))
    from sdgbench.orchestrator.execution.ray.tune import TuneExecutor  # importing Ray takes seconds

    groups = frozenset(group for job in jobs for group in job.run.groups)
    rungs = [score for record in records.values() for score in record.rung_scores] if groups else []
    return TuneExecutor(worker, request, machine, _paths(jobs, store), store.folder, groups, rungs)


def _keep(job: Job, event: Event, store: StoreFiles, uploader: EventSink) -> None:
    if isinstance(event, Failed) and event.lacked == "room in the store":
        raise store.full()
    if isinstance(event, Saved):  # MLflow keeps nothing of it
        return
    # Such a job must leave the run's scores, and what captions say of their hardware, as they are.
    if job.only_predicts and isinstance(event, Started):
        return
    if job.only_predicts and isinstance(event, Finished):
        stored = {each.key for each in job.run.evaluations}
        event = replace(event, metrics={k: v for k, v in event.metrics.items() if k in stored}, class_tables={})
    try:
        uploader.record(job.run, event)
    except OSError as error:
        raise store.full() if error.errno in FULL_DISK else HaltError(f"cannot write to the store: {error}") from None
    if isinstance(event, Finished | Diverged | Stopped):
        store.checkpoint(job.run.spec.id).unlink(missing_ok=True)


def _paths(jobs: Sequence[Job], store: StoreFiles) -> dict[Key, Path]:
    paths: dict[Key, Path] = {}
    for spec in (spec for job in jobs for spec in (job.run.spec, job.run.spec.parent) if spec):
        paths |= {("weights", spec.id): store.weights(spec.id), ("checkpoint", spec.id): store.checkpoint(spec.id)}
    for name in (average_name(job.run.spec.id, each.key) for job in jobs for each in job.run.averages):
        paths["weights", name] = store.weights(name)
    return paths
