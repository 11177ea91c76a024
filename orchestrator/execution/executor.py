"""What a launch asks of an executor, and the work that every executor does for one job."""

import io
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Literal, Protocol

from sdgbench.orchestrator.errors import FULL_DISK
from sdgbench.orchestrator.execution.failure import StoreFullError
from sdgbench.orchestrator.execution.queue import Queue
from sdgbench.orchestrator.support import checksums
from sdgbench.orchestrator.training import readiness
from sdgbench.orchestrator.training.checkpoint_scores import score_checkpoint
from sdgbench.orchestrator.training.events import Event, Finished, Saved
from sdgbench.orchestrator.training.job import Job, WorkerConfig, average_name
from sdgbench.orchestrator.training.loop import evaluate, train

# With a run's id. A retraining's new weights are kept apart from the stored ones until it has ended.
Key = tuple[Literal["weights", "new weights", "checkpoint"], str]
Listener = Callable[[Job, Event], None]


class Executor(Protocol):
    def run(self, queue: Queue, listener: Listener) -> None:
        """Work through the queue, and pass every event to `listener` in this process. Ctrl-C ends it early."""


class RunFiles(Protocol):
    """The weights and checkpoints in the store, as a worker reaches them."""

    def has(self, key: Key) -> bool: ...

    def get(self, key: Key, target: BinaryIO) -> None: ...

    def put(self, key: Key, source: BinaryIO) -> None:
        """The earlier file stays until the new one is whole."""


def job_events(
    job: Job, worker: WorkerConfig, files: RunFiles, flush: Callable[[], None] = lambda: None
) -> Generator[Event]:
    """Train or evaluate, from the run's checkpoint if it has one. Files are put before their event is told.

    `flush` returns once all events so far are stored, so that a checkpoint is never ahead of the curves.
    """
    spec = job.run.spec
    readiness.require(job, worker)
    if spec.checkpoint:
        yield from score_checkpoint(job.run, worker)
        return
    if job.from_weights:
        averages = {
            each.key: _fetched(files, ("weights", average_name(spec.id, each.key))) for each in job.run.averages
        }
        yield from evaluate(job.run, worker, _fetched(files, ("weights", spec.id)), averages)
        return
    with tempfile.TemporaryDirectory(prefix="sdgbench-") as scratch:
        checkpoint = Path(scratch) / "checkpoint.pt"
        if files.has(("checkpoint", spec.id)):
            with checkpoint.open("wb") as file:
                files.get(("checkpoint", spec.id), file)
        parent_weights = _fetched(files, ("weights", spec.parent.id)) if spec.parent else None
        for event in train(job.run, worker, parent_weights, checkpoint):
            if isinstance(event, Saved):
                flush()
                with checkpoint.open("rb") as saved:
                    checkpoint.unlink()  # so that a killed worker leaves nothing large behind
                    _store(files, ("checkpoint", spec.id), saved)
            elif isinstance(event, Finished):
                if event.weights is not None:
                    _store(files, ("new weights", spec.id), io.BytesIO(checksums.added_to_safetensors(event.weights)))
                for key, weights in event.averages.items():
                    _store(
                        files,
                        ("new weights", average_name(spec.id, key)),
                        io.BytesIO(checksums.added_to_safetensors(weights)),
                    )
                event = replace(event, weights=None, averages={})
            yield event


def _fetched(files: RunFiles, key: Key) -> bytes:
    files.get(key, content := io.BytesIO())
    if problem := checksums.problem_in(content.getvalue(), ".safetensors"):
        advice = "The same command trains that run again."
        raise checksums.DamagedError(f"{key[0]}/{key[1]}.safetensors in the store", problem, advice)
    return content.getvalue()


def _store(files: RunFiles, key: Key, source: BinaryIO) -> None:
    with storing():
        files.put(key, source)


@contextmanager
def storing() -> Iterator[None]:
    """Tells the store's full disk from a worker's own."""
    try:
        yield
    except OSError as error:
        # Ray keeps an error that crossed processes as `cause`.
        if getattr(error, "cause", error).errno in FULL_DISK:
            raise StoreFullError from error
        raise
