"""Working on an attempt in one of Ray's processes, and telling the driver about it."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from ray._private.worker import global_worker

from sdgbench.orchestrator.execution.failure import failure
from sdgbench.orchestrator.execution.output import Output
from sdgbench.orchestrator.registry.plugins import blamed
from sdgbench.orchestrator.support import heartbeat
from sdgbench.orchestrator.training.events import LAST_EVENTS, Event, Progress, Reports
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.threads import torch_threads

# Returns once the driver has stored the event. None is a sign of life.
Tell = Callable[[Event | None], None]
Flush = Callable[[], None]  # returns once the driver has stored every event so far
Events = Callable[[WorkerConfig, Flush], Iterator[Event]]

_LOOK_SECONDS = 1.0


def work(
    events: Events, worker: WorkerConfig, cpus: int, tell: Tell, heartbeat_seconds: float, label: str = ""
) -> None:
    with torch_threads(cpus), _in_the_background(tell, label) as tell:
        try:
            with heartbeat.listening(lambda: tell(None), heartbeat_seconds):
                # A trial that shares a card has only its part of the cores to decode with.
                for event in events(replace(worker, cache=replace(worker.cache, workers=cpus)), lambda: tell(None)):
                    tell(event)
        except (Exception, SystemExit) as error:
            # Tune ends a trial that it no longer wants by raising SystemExit in `report`.
            if isinstance(error, SystemExit) and not blamed(error):
                raise
            # As an event, since Tune would discard the worker, and the next would import torch again.
            tell(failure(error))
            # After an error in a kernel, every later CUDA call of this process would fail too.
            if worker.device == "cuda":
                raise


@contextmanager
def _in_the_background(tell: Tell, label: str) -> Iterator[Tell]:
    """A thread tells the reports, so that training never waits for the driver. Any other event first waits for them.

    The thread also tells what is printed, so that the last words of a trial that hangs arrive too.
    """
    assert global_worker.node
    output = Output(global_worker.node.get_logs_dir_path(), label)
    one_at_a_time, ended, unwanted = threading.Lock(), threading.Event(), threading.Event()
    untold: deque[Progress] = deque()

    def tell_reports() -> None:
        if reports := [untold.popleft() for _ in range(len(untold))]:
            tell(Reports(reports))

    def tell_in_turn(event: Event | None) -> None:
        if isinstance(event, Progress) and not unwanted.is_set():
            untold.append(event)
            return
        with one_at_a_time:
            if unwanted.is_set():
                raise SystemExit
            tell_reports()
            if isinstance(event, LAST_EVENTS):
                ended.set()
                for printed in output.news(is_last=True):
                    tell(printed)
            tell(event)

    def watch() -> None:
        while not ended.wait(_LOOK_SECONDS):
            with one_at_a_time:
                if ended.is_set():
                    return
                try:
                    tell_reports()
                    for printed in output.news():
                        tell(printed)
                except SystemExit:
                    unwanted.set()
                    return

    with closing(output), output.taking_all():
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield tell_in_turn
        finally:
            with one_at_a_time:
                ended.set()
