"""Running jobs one at a time in this process, where `print` and `breakpoint()` reach the user. Starts no Ray."""

import shutil
from bdb import BdbQuit
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import torch

from sdgbench.orchestrator.errors import HaltError
from sdgbench.orchestrator.execution.executor import Key, Listener, job_events
from sdgbench.orchestrator.execution.failure import failure
from sdgbench.orchestrator.execution.output import Output
from sdgbench.orchestrator.execution.queue import Attempt, Queue
from sdgbench.orchestrator.execution.resources import Node
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.files import replacing
from sdgbench.orchestrator.training.events import LAST_EVENTS, Cancelled, Event, Failed
from sdgbench.orchestrator.training.inputs import close_datasets
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.threads import torch_threads


@dataclass(frozen=True)
class LocalRunFiles:
    paths: dict[Key, Path]

    def has(self, key: Key) -> bool:
        return self.paths[key].exists()

    def get(self, key: Key, target: BinaryIO) -> None:
        with self.paths[key].open("rb") as source:
            shutil.copyfileobj(source, target)

    def put(self, key: Key, source: BinaryIO) -> None:
        with replacing(self.paths[key]) as partial, partial.open("wb") as target:
            shutil.copyfileobj(source, target)


@dataclass(frozen=True)
class LocalExecutor:
    worker: WorkerConfig
    machine: Node
    paths: dict[Key, Path]

    def run(self, queue: Queue, listener: Listener) -> None:
        try:
            while attempt := queue.start([self.machine]):
                with torch_threads(attempt.share.cpus), closing(self._events(attempt)) as events:
                    for event in events:
                        heard = queue.hear(attempt, event)
                        if isinstance(heard, Failed) and not (heard.retried or heard.lacked):
                            say(heard.traceback)
                        listener(attempt.job, heard)
                        if attempt in queue.cancelled():
                            listener(attempt.job, queue.hear(attempt, Cancelled()))
                            break
        finally:
            close_datasets()

    def _events(self, attempt: Attempt) -> Generator[Event]:
        with closing(Output()) as output, closing(self._own_events(attempt)) as events:
            while True:
                # Not while an event is handled, since the launch's own lines belong to no run.
                with output.copying():
                    event = next(events, None)
                if event is None:
                    return
                yield from output.news(is_last=isinstance(event, LAST_EVENTS))
                yield event

    def _own_events(self, attempt: Attempt) -> Generator[Event]:
        try:
            yield from job_events(attempt.job, self.worker, LocalRunFiles(self.paths))
        except BdbQuit:
            raise KeyboardInterrupt from None  # `quit` in the debugger: a retry would only stop there again
        except (Exception, SystemExit) as error:
            if _follows_interrupt(error):
                raise KeyboardInterrupt from None
            yield failure(error)
            if self.worker.device == "cuda":
                _require_working_card(attempt.job.run.name)


def _follows_interrupt(error: BaseException | None) -> bool:
    """A library may fail while it cleans up after Ctrl-C, as `torch.save` does. The launch must still stop."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _follows_interrupt(error.__context__))


def _require_working_card(run: str) -> None:
    """After an error in a kernel, every CUDA call of the process fails, and so would every later run."""
    try:
        torch.cuda.synchronize()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        advice = "If that run fails again, leave it out with --only."
        raise HaltError(f"since {run} failed, this process cannot use the GPU ({cause}). {advice}") from None
