"""What Tune runs on a worker."""

import gc
from collections.abc import Sequence
from functools import partial

from ray import tune

from sdgbench.orchestrator.execution.executor import job_events
from sdgbench.orchestrator.execution.queue import Attempt
from sdgbench.orchestrator.execution.ray.file_transfer import RemoteRunFiles, Upload
from sdgbench.orchestrator.execution.ray.replicas import lead_replicas
from sdgbench.orchestrator.execution.ray.worker import work
from sdgbench.orchestrator.training.events import Event, Finished
from sdgbench.orchestrator.training.heap import give_back_freed_memory
from sdgbench.orchestrator.training.job import WorkerConfig

_MANY_OBJECTS = 100_000


def trial(config: dict[str, Attempt], worker: WorkerConfig, files: RemoteRunFiles, heartbeat_seconds: float) -> None:
    attempt = config["attempt"]
    _release_memory()
    if attempt.share.replicas > 1:
        lead_replicas(attempt, worker, files, _report, heartbeat_seconds)
    else:
        uploads: list[Upload] = []
        own, tell = files.leaving_weights_in(uploads), partial(_report, uploads=uploads)
        work(
            lambda worker, flush: job_events(attempt.job, worker, own, flush),
            worker,
            attempt.share.cpus,
            tell,
            heartbeat_seconds,
        )


def _report(event: Event | None, uploads: Sequence[Upload] = ()) -> None:
    tune.report({"event": event, "uploads": uploads if isinstance(event, Finished) else ()})


def _release_memory() -> None:
    """What the worker's last trial left, and glibc would keep."""
    gc.collect()
    if len(gc.get_objects()) > _MANY_OBJECTS:
        gc.freeze()  # those of newly imported libraries, which would make every collection slow
    give_back_freed_memory()
