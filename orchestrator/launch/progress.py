"""Progress on standard error: a live bar on a terminal, and plain lines otherwise."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Self

from rich import progress as bars
from rich.console import Console

from sdgbench.orchestrator.launch.running import RunningTrials
from sdgbench.orchestrator.launch.stopwatch import Stopwatch
from sdgbench.orchestrator.support.console import duration, say
from sdgbench.orchestrator.training.events import (
    Cancelled,
    Diverged,
    Event,
    Failed,
    Finished,
    Progress,
    Restarted,
    Resumed,
    Started,
    Stopped,
    Uncompiled,
)
from sdgbench.orchestrator.training.job import Job

_QUIET_SECONDS = 60  # the longest that a log goes without a line


def training_cost(jobs: Sequence[Job]) -> str:
    return duration(sum(job.run.core_seconds for job in jobs if not job.from_weights))


class LaunchProgress:
    def __init__(self, jobs: Sequence[Job], may_redraw: bool = True, file: Path | None = None) -> None:
        """The running trials are kept in `file`, for other processes to show."""
        self._running = RunningTrials(file) if file else None
        # Time left is weighed by cost, since a CPerb run takes several times an ERM run.
        self._cost = {job.run.spec.id: job.run.core_seconds * (0.02 if job.from_weights else 1) for job in jobs}
        self._share = dict.fromkeys(self._cost, 0.0)
        self._done = 0.0
        self._left = sum(self._cost.values())
        self._outcomes: Counter[str] = Counter()
        self._resumed: set[str] = set()
        self._compile_problems: set[str] = set()
        self._worked: Stopwatch | None = None  # since the first trial started
        self._last_line = time.monotonic()
        self._live = may_redraw and sys.stderr.isatty()
        self._bar = bars.Progress(
            bars.BarColumn(),
            bars.TextColumn("{task.description}"),
            console=Console(stderr=True),
            disable=not self._live,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task(self._summary(), total=1)

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._live:
            self._bar.stop()
        if self._worked:
            self._worked.stop()
        if self._running:
            self._running.close()

    def update(self, job: Job, event: Event) -> None:
        run_id = job.run.spec.id
        match event:
            case Started():
                self._worked = self._worked or Stopwatch()
            case Resumed(step):
                self._resumed.add(run_id)
                self._line(f"resumed at step {step}: {job.run.name}")
            case Restarted(reason):
                self._line(f"starts again from its first step, since {reason}: {job.run.name}")
            case Uncompiled(reason) if reason not in self._compile_problems:
                self._compile_problems.add(reason)
                self._line(f"trains more slowly, without torch.compile, since {reason}: {job.run.name}")
            case Progress(step, total, _, done):
                share = step / total if done is None else done
                if run_id in self._resumed and not self._share[run_id]:
                    # An earlier launch did that work, so it says nothing of our speed.
                    self._left -= share * self._cost[run_id]
                    self._share[run_id] = share
                self._advance(run_id, share)
                if not self._live and time.monotonic() - self._last_line > _QUIET_SECONDS:
                    self._line(self._summary())
            case Finished(error=error) if error:
                self._end(job, "failed", f" (only the scores of {error.splitlines()[0]})")
            case Finished():
                self._advance(run_id, 1)
                self._end(job, "finished", "")
            case Diverged(step):
                self._end(job, "diverged", f" (by step {step})")
            case Stopped(step):
                self._end(job, "stopped early", f" (at step {step})")
            case Cancelled():
                self.leave_out(job)
                self._line(f"cancelled: {job.run.name}")
            case Failed(error, retried=how) if how:
                self._line(f"trying {how}: {job.run.name} ({error.splitlines()[0]})")
            case Failed(error):
                self._end(job, "failed", f" ({error.splitlines()[0]})")
        self._bar.update(self._task, completed=self._done / (self._done + self._left or 1), description=self._summary())
        if self._running:
            self._running.update(job.run, event, self._summary(), self._worked.seconds if self._worked else 0)

    def leave_out(self, job: Job) -> None:
        """It was cancelled, or another launch has it."""
        self._left -= (1 - self._share[job.run.spec.id]) * self._cost.pop(job.run.spec.id)

    def _advance(self, run_id: str, share: float) -> None:
        gained = (share - self._share[run_id]) * self._cost[run_id]
        self._share[run_id] = share
        self._done += gained
        self._left -= gained

    def _end(self, job: Job, outcome: str, detail: str) -> None:
        run_id = job.run.spec.id
        self._left -= (1 - self._share[run_id]) * self._cost[run_id]
        self._outcomes[outcome] += 1
        if not self._live:
            self._line(f"[{self._summary()}] {outcome}: {job.run.name}{detail}")
        elif outcome not in ("finished", "stopped early"):
            self._line(f"{outcome}: {job.run.name}{detail}")

    def _summary(self) -> str:
        done = self._outcomes.total() - self._outcomes["failed"]
        summary = f"{done}/{len(self._cost)} done, {self._outcomes['failed']} failed"
        if self._worked is None or not self._done or self._outcomes.total() == len(self._cost):
            return summary
        return f"{summary}, about {duration(self._worked.seconds * max(self._left, 0) / self._done)} left"

    def _line(self, text: str) -> None:
        self._last_line = time.monotonic()
        say(text)
