"""What runs on a worker."""

import ctypes
import gc
import io
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from ray import tune

from sdgbench.orchestrator import heartbeat
from sdgbench.orchestrator.execution.queue import Attempt
from sdgbench.orchestrator.execution.ray.failure import failure
from sdgbench.orchestrator.execution.ray.file_transfer import Key, RemoteRunFiles
from sdgbench.orchestrator.training import readiness
from sdgbench.orchestrator.training.events import Event, Finished, Saved
from sdgbench.orchestrator.training.job import Job, WorkerConfig
from sdgbench.orchestrator.training.loop import evaluate, train

_MANY_OBJECTS = 100_000


def trial(config: dict[str, Attempt], worker: WorkerConfig, files: RemoteRunFiles, heartbeat_seconds: float) -> None:
    attempt = config["attempt"]
    _release_memory()
    torch.set_num_threads(attempt.share.cpus)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="sdgbench-") as scratch,
            heartbeat.listening(lambda: tune.report({"event": None}), heartbeat_seconds),
        ):
            for event in _events(attempt.job, worker, files, Path(scratch) / "checkpoint.pt"):
                # Returns once the driver has stored it, so a checkpoint is never ahead of the curves.
                tune.report({"event": event})
    except Exception as error:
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


def _events(job: Job, worker: WorkerConfig, files: RemoteRunFiles, checkpoint: Path) -> Iterator[Event]:
    spec = job.run.spec
    readiness.require(job, worker)
    if job.from_weights:
        yield from evaluate(job.run, worker, _fetched(files, ("weights", spec.id)))
        return
    if files.has(("checkpoint", spec.id)):
        with checkpoint.open("wb") as file:
            files.get(("checkpoint", spec.id), file)
    parent_weights = _fetched(files, ("weights", spec.parent.id)) if spec.parent else None
    for event in train(job.run, worker, parent_weights, checkpoint):
        if isinstance(event, Saved):
            with checkpoint.open("rb") as saved:
                checkpoint.unlink()  # so that a killed worker leaves nothing large behind
                files.put(("checkpoint", spec.id), saved)
        elif isinstance(event, Finished) and event.weights is not None:
            files.put(("weights", spec.id), io.BytesIO(event.weights))
            event = replace(event, weights=None)
        yield event


def _fetched(files: RemoteRunFiles, key: Key) -> bytes:
    files.get(key, content := io.BytesIO())
    return content.getvalue()
