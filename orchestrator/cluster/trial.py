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

from orchestrator import pulse
from orchestrator.cluster.depot import Depot, Key
from orchestrator.cluster.failure import failure
from orchestrator.cluster.queue import Attempt
from orchestrator.training import readiness
from orchestrator.training.events import Event, Finished, Saved
from orchestrator.training.job import Job, Site
from orchestrator.training.loop import evaluate, train

_MANY_OBJECTS = 100_000


def trial(config: dict[str, Attempt], site: Site, depot: Depot, pulse_seconds: float) -> None:
    attempt = config["attempt"]
    _release_memory()
    torch.set_num_threads(attempt.share.cpus)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="sdgbench-") as scratch,
            pulse.listening(lambda: tune.report({"event": None}), pulse_seconds),
        ):
            for event in _events(attempt.job, site, depot, Path(scratch) / "checkpoint.pt"):
                # Returns once the driver has stored it, so a checkpoint is never ahead of the curves.
                tune.report({"event": event})
    except Exception as error:
        # As an event, since Tune would discard the worker, and the next would import torch again.
        tune.report({"event": failure(error)})
        # After an error in a kernel, every later CUDA call of this process would fail too.
        if site.device == "cuda":
            raise


def _release_memory() -> None:
    """What the worker's last trial left, and glibc would keep."""
    gc.collect()
    if len(gc.get_objects()) > _MANY_OBJECTS:
        gc.freeze()  # those of newly imported libraries, which would make every collection slow
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _events(job: Job, site: Site, depot: Depot, checkpoint: Path) -> Iterator[Event]:
    spec = job.run.spec
    readiness.require(job, site)
    if job.from_weights:
        yield from evaluate(job.run, site, _fetched(depot, ("weights", spec.id)))
        return
    if depot.has(("checkpoint", spec.id)):
        with checkpoint.open("wb") as file:
            depot.get(("checkpoint", spec.id), file)
    parent_weights = _fetched(depot, ("weights", spec.parent.id)) if spec.parent else None
    for event in train(job.run, site, parent_weights, checkpoint):
        if isinstance(event, Saved):
            with checkpoint.open("rb") as saved:
                checkpoint.unlink()  # so that a killed worker leaves nothing large behind
                depot.put(("checkpoint", spec.id), saved)
        elif isinstance(event, Finished) and event.weights is not None:
            depot.put(("weights", spec.id), io.BytesIO(event.weights))
            event = replace(event, weights=None)
        yield event


def _fetched(depot: Depot, key: Key) -> bytes:
    depot.get(key, content := io.BytesIO())
    return content.getvalue()
