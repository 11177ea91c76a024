"""`sdgbench.Callback`: users' listeners in the launching process."""

import runpy
import traceback
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.calls import training_state_kept
from sdgbench.orchestrator.api.plans import Run
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.training.events import (
    Cancelled,
    Diverged,
    Event,
    Failed,
    Finished,
    Progress,
    Started,
    Stopped,
)
from sdgbench.orchestrator.training.job import Job

_HOOKS = ("on_start", "on_metrics", "on_end")
_STATES = {Finished: "finished", Diverged: "diverged", Stopped: "stopped", Failed: "failed", Cancelled: "interrupted"}
_MODULE = "sdgbench_callback"


class Callback:
    """Hears of each run that a launch trains or evaluates. Override any of the three methods.

    It is no part of a run's id, and its random draws change no training. An exception in it costs no result, and the
    first of each method is printed. The launch waits for each call, so keep them short. Runs overlap, so keep state by
    `run.id`. A retried or resumed run starts again under its id, and may repeat the steps since its checkpoint.

    `--callback FILE` makes one object of each such class in the file, with no arguments.
    """

    def on_start(self, run: Run) -> None:
        """An attempt at the run begins. `run.settings` has its hyperparameters."""

    def on_metrics(self, run: Run, step: int, metrics: dict[str, float]) -> None:
        """Losses and scores, under the names that MLflow has. The last call of a finished run has its final scores."""

    def on_end(self, run: Run, state: str) -> None:
        """Follows each `on_start`. The state is finished, diverged, stopped, failed or interrupted."""


def checked_callbacks(name: str, value: object) -> list[Callback | Path]:
    """No file is run yet, since `plan` takes the same options and creates nothing."""
    found: list[Callback | Path] = []
    for each in arguments.listed(value):
        if isinstance(each, Callback):
            found.append(each)
        elif not isinstance(each, str | Path):
            raise InputError(f"{name} takes instances of sdgbench.Callback, or paths of files, not {each!r}")
        elif not Path(each).is_file():
            raise InputError(f"there is no callback file {each}")
        else:
            found.append(Path(each))
    return found


class Callbacks:
    """Turns a launch's events into calls, and shields the launch from what those do."""

    def __init__(self, given: Sequence[Callback | Path]) -> None:
        self._callbacks = [one for each in given for one in (_from_file(each) if isinstance(each, Path) else [each])]
        self._open: dict[str, Run] = {}
        self._reported: set[tuple[int, str]] = set()
        for each in self._callbacks:
            if all(getattr(type(each), hook) is getattr(Callback, hook) for hook in _HOOKS):
                raise InputError(f"the callback {type(each).__name__} has none of the methods {', '.join(_HOOKS)}")

    def hear(self, job: Job, event: Event) -> None:
        if not self._callbacks or not isinstance(event, (Started, Progress, *_STATES)):
            return
        run_id = job.run.spec.id
        if run_id in self._open and isinstance(event, Started):
            self._end(run_id, "interrupted")
        if run_id not in self._open:  # a run may fail before it has started
            self._open[run_id] = Run.of(job.run)
            self._call("on_start", self._open[run_id])
        if isinstance(event, Progress | Finished) and event.metrics:
            self._call("on_metrics", self._open[run_id], event.step, event.metrics)
        if state := _STATES.get(type(event)):
            self._end(run_id, state)

    def close(self) -> None:
        for run_id in list(self._open):
            self._end(run_id, "interrupted")

    def _end(self, run_id: str, state: str) -> None:
        self._call("on_end", self._open.pop(run_id), state)

    def _call(self, hook: str, *values: object) -> None:
        for number, callback in enumerate(self._callbacks):
            try:
                # The local executor trains in this very process, between these calls.
                with training_state_kept():
                    getattr(callback, hook)(*deepcopy(values))
            except (Exception, SystemExit):
                if (number, hook) not in self._reported:
                    self._reported.add((number, hook))
                    say(
                        f"{traceback.format_exc()}warning: the callback {type(callback).__name__}.{hook} failed. "
                        "The launch continues, and further errors of that method are not shown."
                    )


def _from_file(file: Path) -> list[Callback]:
    """One of each class that the file defines, unless another of them builds on it."""
    try:
        with training_state_kept():
            names = runpy.run_path(str(file), run_name=_MODULE)
            classes = [each for each in names.values() if isinstance(each, type) and issubclass(each, Callback)]
            own = list(dict.fromkeys(cls for cls in classes if cls.__module__ == _MODULE))
            made = [cls() for cls in own if not any(cls in other.__bases__ for other in own)]
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{file}, line {lines[-1]}" if lines else file
        raise InputError(f"cannot load the callback {place}: {type(error).__name__}: {error}") from None
    if not made:
        raise InputError(f"{file} defines no subclass of sdgbench.Callback")
    return made
