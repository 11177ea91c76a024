"""One Tune experiment for the jobs of a launch."""

import contextlib
import io
import logging
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from orchestrator.cluster.depot import start_depot
from orchestrator.cluster.failure import failure
from orchestrator.cluster.local import local_ray
from orchestrator.cluster.trial import trial
from orchestrator.training.events import Event
from orchestrator.training.job import Job, Resources, Site

Listener = Callable[[Job, Event], None]


def run_jobs(
    jobs: Sequence[Job], site: Site, resources: Resources, weights: dict[str, Path], listener: Listener
) -> None:
    """Run the jobs in order and pass every event to `listener`, in this process. Returns early on Ctrl-C."""
    # MLflow is the record; Tune's own logs and snapshots would only cost time.
    os.environ.update(TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1", TUNE_GLOBAL_CHECKPOINT_S="1000000")
    with (
        contextlib.redirect_stdout(io.StringIO()),  # Tune prints a banner even with verbose=0
        warnings.catch_warnings(action="ignore"),
        local_ray(resources.cpus, resources.gpus) as scratch,
    ):
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        trainable = tune.with_parameters(
            trial, jobs=list(jobs), site=site, threads=resources.cpus_per_trial, depot=start_depot(weights)
        )
        tune.Tuner(
            tune.with_resources(trainable, {"cpu": resources.cpus_per_trial, "gpu": min(resources.gpus, 1)}),
            # By number, since Tune copies the whole list of values for each trial.
            param_space={"job": tune.grid_search(list(range(len(jobs))))},
            tune_config=tune.TuneConfig(
                reuse_actors=True,
                # Without a cap Tune keeps hundreds of trials pending, and starts them in any order.
                max_concurrent_trials=resources.slots,
                trial_dirname_creator=_trial_id,
            ),
            run_config=tune.RunConfig(
                name="launch", storage_path=str(scratch), verbose=0, callbacks=[_Relay(jobs, listener)]
            ),
        ).fit()


def _trial_id(trial: Trial) -> str:
    return str(trial.trial_id)


class _Relay(tune.Callback):
    def __init__(self, jobs: Sequence[Job], listener: Listener) -> None:
        self._jobs = jobs
        self._listener = listener

    def __getstate__(self) -> dict[str, object]:
        """Tune pickles its callbacks for `restore`, which we never call, and the listener holds locks."""
        return {}

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        self._listener(self._jobs[trial.config["job"]], result["event"])

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._listener(self._jobs[trial.config["job"]], failure(trial.get_error()))
