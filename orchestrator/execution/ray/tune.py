"""One Tune experiment for the jobs of a launch."""

import contextlib
import io
import os
import tempfile
import time
import warnings
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from sdgbench.orchestrator.errors import HaltError, InputError
from sdgbench.orchestrator.execution.executor import Key, Listener, storing
from sdgbench.orchestrator.execution.failure import StoreFullError, failure
from sdgbench.orchestrator.execution.queue import Attempt, Queue
from sdgbench.orchestrator.execution.ray.asha import GroupedASHA
from sdgbench.orchestrator.execution.ray.connection import live_nodes, local_ray
from sdgbench.orchestrator.execution.ray.file_transfer import RemoteRunFiles, Upload
from sdgbench.orchestrator.execution.ray.jobs import leave_the_job
from sdgbench.orchestrator.execution.ray.trial import trial
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest
from sdgbench.orchestrator.runs.early_stopping import Group, RungScore
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.training.events import Cancelled, Event, Failed, Finished, Printed, Rung, Stopped
from sdgbench.orchestrator.training.job import WorkerConfig

_HEARTBEAT_SECONDS = 30.0
_CENSUS_SECONDS = 2.0


@dataclass(frozen=True)
class TuneExecutor:
    """On the cluster that this process has joined, or else on a Ray of its own on `machine`."""

    worker: WorkerConfig
    request: ResourceRequest
    machine: Node
    paths: dict[Key, Path]
    store_folder: Path
    groups: frozenset[Group] = frozenset()  # whose candidates may be stopped early
    rungs: Sequence[RungScore] = ()  # of earlier launches

    def run(self, queue: Queue, listener: Listener) -> None:
        if not self.request.address and leave_the_job():
            say("This Ray Job trains on one machine only. To use its cluster, add --address auto.")
        with contextlib.nullcontext() if self.request.address else local_ray(self.machine):
            files = RemoteRunFiles(self.paths)
            if not files.can_write(self.store_folder):
                raise InputError(f"Ray on this node cannot write to {self.store_folder}. Start it as the same user.")
            _run_experiment(queue, self.worker, self.request, files, listener, GroupedASHA(self.groups, self.rungs))


def _run_experiment(
    queue: Queue,
    worker: WorkerConfig,
    request: ResourceRequest,
    files: RemoteRunFiles,
    listener: Listener,
    scheduler: GroupedASHA,
) -> None:
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = "10000"  # the queue decides
    callback = QueueCallback(queue, request, files, listener, scheduler.stopped)
    heartbeat_seconds = min(_HEARTBEAT_SECONDS, request.stall_seconds / 10)
    trainable = tune.with_parameters(trial, worker=worker, files=files, heartbeat_seconds=heartbeat_seconds)
    with (
        contextlib.redirect_stdout(io.StringIO()),  # Tune prints a banner even with verbose=0
        warnings.catch_warnings(action="ignore"),
        tempfile.TemporaryDirectory(prefix="sdgbench-") as scratch,
    ):
        tuner = tune.Tuner(
            tune.with_resources(trainable, _resources),
            tune_config=tune.TuneConfig(
                search_alg=QueueSearcher(callback),
                scheduler=scheduler,
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=_trial_id,
            ),
            run_config=tune.RunConfig(name="launch", storage_path=scratch, verbose=0, callbacks=[callback]),
        )
        try:
            tuner.fit()
        except tune.TuneError as error:
            # Tune wraps what its callbacks raise.
            cause: BaseException | None = error
            while cause and not isinstance(cause, HaltError):
                cause = cause.__cause__ or cause.__context__
            if cause:
                raise cause from None
            raise
    callback.hear_stored(wait=True)  # after Ctrl-C


def _resources(config: dict[str, Attempt]) -> tune.PlacementGroupFactory:
    share = config["attempt"].share
    bundle = {"CPU": share.cpus, "GPU": share.gpus}
    # The first bundle is the trial's own, and one that only leads replicas holds nothing.
    return tune.PlacementGroupFactory([bundle] if share.replicas == 1 else [{}, *[bundle] * share.replicas])


def _trial_id(trial: Trial) -> str:
    return str(trial.trial_id)


class QueueCallback(tune.Callback):
    """Ties Tune's trials to the queue's attempts, and watches them for silence."""

    def __init__(
        self,
        queue: Queue,
        request: ResourceRequest,
        files: RemoteRunFiles,
        listener: Listener,
        stopped: Container[str] = (),
    ) -> None:
        """`stopped` are the trials that the scheduler ends. Tune asks it before it tells a callback of a result."""
        self.queue, self._stopped = queue, stopped
        self._request, self._files = request, files
        self._listener = listener
        self._attempts: dict[str, Attempt] = {}  # the live ones, by trial id
        self._heard: dict[Trial, float] = {}  # those with a worker
        self._storing: dict[Any, tuple[Attempt, Finished]] = {}  # by the future of their weights
        self._nodes = live_nodes()
        self._counted = self._last_fit = time.monotonic()

    def __getstate__(self) -> dict[str, object]:
        """Tune pickles its callbacks for `restore`, which we never call, and the listener holds locks."""
        return {}

    def assign(self, trial_id: str) -> Attempt | None:
        attempt = self.queue.start(self._nodes)
        if not attempt and not self._attempts:  # without a trial, Tune takes no steps
            self.hear_stored(wait=True)
            attempt = self.queue.start(self._nodes)
        if attempt:
            self._attempts[trial_id] = attempt
        return attempt

    def hear_stored(self, wait: bool = False) -> None:
        """A run has finished only once its weights are on disk."""
        if not self._storing:
            return
        done, _ = ray.wait(list(self._storing), num_returns=len(self._storing), timeout=None if wait else 0)
        for future in done:
            attempt, finished = self._storing.pop(future)
            event: Event = finished
            try:
                with storing():
                    ray.get(future)
            except (RayError, StoreFullError) as error:
                event = failure(error)
            self._listener(attempt.job, self.queue.hear(attempt, event))

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._heard[trial] = time.monotonic()

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        event = result["event"]
        if result["uploads"] and trial.trial_id in self._attempts:
            self._store(trial, event, result["uploads"])
            return
        is_stopped = isinstance(event, Rung) and trial.trial_id in self._stopped
        self._tell(trial, Stopped(event.step, event.rung, event.scores) if is_stopped else event)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._tell(trial, failure(trial.get_error()))

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self.hear_stored()
        now, limit = time.monotonic(), self._request.stall_seconds
        if now - self._counted < _CENSUS_SECONDS:
            return
        self._nodes, self._counted = live_nodes(), now
        for silent in [each for each, heard in self._heard.items() if now - heard > limit]:
            self._end(silent, Failed(f"stalled: no sign of life for {limit:g} s (see --stall-timeout)", ""))
        cancelled = self.queue.cancelled()
        for unwanted in [each for each in self._heard if self._attempts[each.trial_id] in cancelled]:
            self._end(unwanted, Cancelled())
        if not self.queue.live or any(attempt.share.slots(self._nodes) for attempt in self.queue.live):
            self._last_fit = now
        elif now - self._last_fit > limit:
            raise HaltError(f"for {limit:g} s, no node of the cluster has had {self.queue.live[0].share} for a trial.")

    def _store(self, trial: Trial, finished: Finished, uploads: Sequence[Upload]) -> None:
        attempt = self._attempts.pop(trial.trial_id)
        del self._heard[trial]
        self._storing[self._files.commit(uploads)] = attempt, finished
        self.queue.free_worker(attempt, finished)
        if self.queue.is_awaited(attempt):  # Tune keeps the worker only for a trial that is there by now
            self.hear_stored(wait=True)

    def _end(self, trial: Trial, event: Event) -> None:
        if actor := trial.temporary_state.ray_actor:
            ray.kill(actor)
        self._tell(trial, event)

    def _tell(self, trial: Trial, event: Event | None) -> None:
        """None is a sign of life. Whatever follows an attempt's last event is no news."""
        attempt = self._attempts.get(trial.trial_id)
        if attempt is None:
            return
        if not isinstance(event, Printed):  # a trial that waits for ever may well keep saying so
            self._heard[trial] = time.monotonic()
        if event is not None:
            self._listener(attempt.job, self.queue.hear(attempt, event))
        if attempt not in self.queue.live:
            del self._attempts[trial.trial_id], self._heard[trial]


class QueueSearcher(Searcher):
    """Tune asks it for trials, so retries and fine-tuned runs join the experiment as they become due."""

    def __init__(self, callback: QueueCallback) -> None:
        super().__init__()
        self._callback = callback

    def __getstate__(self) -> dict[str, object]:
        return {}

    def suggest(self, trial_id: str) -> Any:
        if attempt := self._callback.assign(trial_id):
            return {"attempt": attempt}
        return Searcher.FINISHED if self._callback.queue.is_done else None

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """The callback has heard it."""

    def save(self, checkpoint_path: str) -> None:
        """A launch goes on by planning again."""
