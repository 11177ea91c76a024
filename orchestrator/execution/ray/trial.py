"""What Tune runs on a worker."""

import gc
from functools import partial

from ray import tune

from sdgbench.orchestrator.execution.executor import RunFiles, job_events
from sdgbench.orchestrator.execution.queue import Attempt
from sdgbench.orchestrator.execution.ray.replicas import lead_replicas
from sdgbench.orchestrator.execution.ray.worker import work
from sdgbench.orchestrator.training.events import Event
from sdgbench.orchestrator.training.heap import give_back_freed_memory
from sdgbench.orchestrator.training.job import WorkerConfig

_MANY_OBJECTS = 100_000


def trial(config: dict[str, Attempt], worker: WorkerConfig, files: RunFiles, heartbeat_seconds: float) -> None:
    attempt = config["attempt"]
    _release_memory()
    if attempt.share.replicas > 1:
        lead_replicas(attempt, worker, files, _report, heartbeat_seconds)
    else:
        work(partial(job_events, attempt.job, files=files), worker, attempt.share.cpus, _report, heartbeat_seconds)


def _report(event: Event | None) -> None:
    tune.report({"event": event})


def _release_memory() -> None:
    """What the worker's last trial left, and glibc would keep."""
    gc.collect()
    if len(gc.get_objects()) > _MANY_OBJECTS:
        gc.freeze()  # those of newly imported libraries, which would make every collection slow
    give_back_freed_memory()
