"""Running a launch's jobs, and sending what they tell to the store and the screen."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from orchestrator.cluster import scheduler
from orchestrator.cluster.capacity import Node, Request, Share
from orchestrator.cluster.connection import local_ray
from orchestrator.cluster.depot import Depot, Key
from orchestrator.cluster.queue import Queue
from orchestrator.console import say
from orchestrator.errors import FULL_DISK, HaltError, InputError
from orchestrator.launch.progress import LaunchProgress
from orchestrator.tracking import upkeep
from orchestrator.tracking.courier import Courier
from orchestrator.tracking.store import Store
from orchestrator.tracking.writer import Writer
from orchestrator.training.events import Diverged, Event, Failed, Finished, Saved
from orchestrator.training.job import Job, Site

# How long the end of a launch waits for MLflow. A job scheduler that sent SIGTERM will not wait long for us.
_PATIENCE, _PATIENCE_WHEN_STOPPED = 120, 10


def run_trials(
    jobs: Sequence[Job], site: Site, request: Request, share: Share, nodes: Sequence[Node], store: Store, writer: Writer
) -> None:
    """Returns when MLflow has every event, also after Ctrl-C."""
    slots = min(share.slots(nodes), request.max_concurrent or len(jobs), len(jobs))
    say(f"Starting the trials: {slots} at a time, with {share} each.")
    queue, courier = Queue(jobs, share, request), Courier(store, writer)
    halt: HaltError | None = None
    try:
        with (
            suppress(KeyboardInterrupt),
            LaunchProgress(jobs) as progress,
            nullcontext() if request.address else local_ray(nodes[0]),
        ):

            def listen(job: Job, event: Event) -> None:
                _keep(job, event, store, courier)
                progress.update(job, event)

            depot = Depot(_paths(jobs, store))
            if not depot.can_write(store.folder):
                raise InputError(f"Ray on this node cannot write to {store.folder}. Start it as the same user.")
            scheduler.run_jobs(queue, site, request, depot, listen)
    except HaltError as error:
        halt = error
    finally:
        waiting = courier.close(_PATIENCE if queue.is_done and not halt else _PATIENCE_WHEN_STOPPED)
    if halt:
        if not waiting:
            with suppress(InputError):  # what halted the launch is the thing to report
                upkeep.close_open_runs(store)
        raise halt
    if waiting:
        raise HaltError(f"{waiting:,} results wait in {store.spool} for the next `run`: {courier.trouble}")


def _keep(job: Job, event: Event, store: Store, courier: Courier) -> None:
    if isinstance(event, Failed) and event.lacked == "room in the store":
        raise store.full()
    if isinstance(event, Saved):  # MLflow keeps nothing of it
        return
    try:
        courier.record(job.run, event)
    except OSError as error:
        raise store.full() if error.errno in FULL_DISK else HaltError(f"cannot write to the store: {error}") from None
    if isinstance(event, Finished | Diverged):
        store.checkpoint(job.run.spec.id).unlink(missing_ok=True)


def _paths(jobs: Sequence[Job], store: Store) -> dict[Key, Path]:
    paths: dict[Key, Path] = {}
    for spec in (spec for job in jobs for spec in (job.run.spec, job.run.spec.parent) if spec):
        paths |= {("weights", spec.id): store.weights(spec.id), ("checkpoint", spec.id): store.checkpoint(spec.id)}
    return paths
