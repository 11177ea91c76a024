"""Running a launch's jobs, and sending what they tell to the store and the screen."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from sdgbench.orchestrator.errors import HaltError, InputError
from sdgbench.orchestrator.execution.executor import Executor, Listener
from sdgbench.orchestrator.execution.local import LocalExecutor
from sdgbench.orchestrator.execution.queue import Queue
from sdgbench.orchestrator.execution.replicas import share_of
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest, TrialResources
from sdgbench.orchestrator.launch.claims import Claims
from sdgbench.orchestrator.launch.keeping import Keeper, run_paths
from sdgbench.orchestrator.launch.progress import LaunchProgress
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.tracking.tracker import Tracker
from sdgbench.orchestrator.training.events import Event, Reports, Saved, Started
from sdgbench.orchestrator.training.job import Job, WorkerConfig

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
    claims: Claims,
    listener: Listener | None = None,
) -> bool:
    """Returns when MLflow has every event, and says whether Ctrl-C or the deadline cut the jobs short."""
    least = min((share_of(job, share, request) for job in jobs), key=lambda each: each.replicas)
    slots = min(least.slots(nodes), request.most_at_once or len(jobs), len(jobs))
    say(f"Starting the trials: {slots} at a time, with {least} each.")
    if request.is_local and any(job.run.groups for job in jobs):
        say("Early stopping needs Ray Tune, which this launch does not use, so every candidate runs to its end.")
        jobs = [replace(job, run=replace(job.run, groups=frozenset())) for job in jobs]
    # A bar that redraws itself would write over a debugger's prompt.
    uploader, progress = tracker.event_sink(), LaunchProgress(jobs, not request.is_local, claims.driver.progress)
    keeper = Keeper(store, records, uploader, claims, progress)
    queue = Queue(jobs, share, request, keeper)
    halt: HaltError | None = None
    has_started = False
    try:
        with suppress(KeyboardInterrupt), progress:

            def listen(job: Job, event: Event) -> None:
                nonlocal has_started
                is_late = time.monotonic() >= worker.deadline
                # The first job starts however late it is, so that every repetition gets further.
                if is_late and isinstance(event, Started) and has_started:
                    raise KeyboardInterrupt
                has_started |= isinstance(event, Started)
                keeper.keep(job, event)
                for single in event.each if isinstance(event, Reports) else [event]:
                    progress.update(job, single)
                    if listener:
                        listener(job, single)
                if is_late and isinstance(event, Saved):
                    raise KeyboardInterrupt

            if queue.admit_next():
                _executor(jobs, worker, request, nodes[0], store, records).run(queue, listen)
    except HaltError as error:
        halt = error
    finally:
        waiting = uploader.close(_PATIENCE if queue.is_done and not halt else _PATIENCE_WHEN_STOPPED)
    claims.release(claims.taken)
    if halt:
        if not waiting:
            with suppress(InputError, HaltError), store.write_lock():  # what halted the launch is the thing to report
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
        return LocalExecutor(worker, machine, run_paths(jobs, store))
    from sdgbench.orchestrator.execution.ray.tune import TuneExecutor  # importing Ray takes seconds

    groups = frozenset(group for job in jobs for group in job.run.groups)
    anew = {job.run.spec.id for job in jobs if job.is_rerun}
    rungs = [score for each in records.values() if each.id not in anew for score in each.rung_scores] if groups else []
    return TuneExecutor(worker, request, machine, run_paths(jobs, store), store.folder, groups, rungs)
