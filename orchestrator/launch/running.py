"""The running trials of a launch, in a file of the store from which `status --watch` shows them."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.support.files import replacing
from sdgbench.orchestrator.training.events import LAST_EVENTS, Event, Progress, Resumed, Started

_PAUSE_SECONDS = 1.0


@dataclass(frozen=True)
class RunningTrial:
    name: str
    step: int = 0
    total: int | None = None
    loss: float | None = None
    ends: float | None = None  # by the driver's clock, in seconds since 1970


@dataclass(frozen=True)
class LaunchState:
    summary: str
    trials: dict[str, RunningTrial]


_STATE = TypeAdapter(LaunchState)


def read_state(file: Path) -> LaunchState | None:
    """None before the trials start."""
    try:
        return _STATE.validate_json(file.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


class RunningTrials:
    """Keeps the file up to date from a thread, so that a burst of events costs one write."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._state = LaunchState("Waiting for the first trial", {})
        self._first: dict[str, tuple[float, float]] = {}  # an attempt's first report: its time, and the share done
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_written, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def update(self, run: PlannedRun, event: Event, summary: str, worked: float) -> None:
        """`worked` is the launch's time so far in seconds, without its pauses."""
        run_id, now, trials = run.spec.id, time.time(), dict(self._state.trials)
        trial = trials.get(run_id, RunningTrial(run.name))
        match event:
            case Started():
                trials[run_id] = trial
                self._first.pop(run_id, None)
            case Resumed(step):
                trials[run_id] = replace(trial, step=step)
            case Progress(step, total, metrics, done):
                done = step / total if done is None else done
                # From the first report on, since starting and compiling say nothing of the steps.
                then, done_then = self._first.setdefault(run_id, (worked, done))
                ends = now + (worked - then) * (1 - done) / (done - done_then) if done > done_then else None
                trials[run_id] = RunningTrial(trial.name, step, total, metrics.get("loss/total"), ends)
            case _ if isinstance(event, LAST_EVENTS):
                trials.pop(run_id, None)
        self._state = LaunchState(summary, trials)

    def _keep_written(self) -> None:
        for state in self._changes():
            # A full disk is reported where results are written.
            with suppress(OSError), replacing(self._file) as partial:
                partial.write_bytes(_STATE.dump_json(state))

    def _changes(self) -> Iterator[LaunchState]:
        written = None
        while not self._closed.wait(_PAUSE_SECONDS):
            if self._state != written:
                yield (written := self._state)
