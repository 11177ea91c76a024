"""What runs on a worker."""

import ctypes
import gc

import torch
from ray import tune

from sdgbench.orchestrator import heartbeat
from sdgbench.orchestrator.execution.executor import RunFiles, job_events
from sdgbench.orchestrator.execution.failure import failure
from sdgbench.orchestrator.execution.queue import Attempt
from sdgbench.orchestrator.planning.plugins import blamed
from sdgbench.orchestrator.training.job import WorkerConfig

_MANY_OBJECTS = 100_000


def trial(config: dict[str, Attempt], worker: WorkerConfig, files: RunFiles, heartbeat_seconds: float) -> None:
    attempt = config["attempt"]
    _release_memory()
    torch.set_num_threads(attempt.share.cpus)
    try:
        with heartbeat.listening(lambda: tune.report({"event": None}), heartbeat_seconds):
            for event in job_events(attempt.job, worker, files):
                # Returns once the driver has stored it, so a checkpoint is never ahead of the curves.
                tune.report({"event": event})
    except (Exception, SystemExit) as error:
        # Tune ends a trial that it no longer wants by raising SystemExit in `report`.
        if isinstance(error, SystemExit) and not blamed(error):
            raise
        # As an event, since Tune would discard the worker, and the next would import torch again.
        tune.report({"event": failure(error)})
        # After an error in a kernel, every later CUDA call of this process would fail too.
        if worker.device == "cuda":
            raise


def _release_memory() -> None:
    """What the worker's last trial left, and glibc would keep."""
    gc.collect()
    if len(gc.get_objects()) > _MANY_OBJECTS:
        gc.freeze()  # those of newly imported libraries, which would make every collection slow
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
