"""Launches in which something stands in for the GPUs. `launches.py` starts each in a process of its own.

This file also runs on the release's code, so it uses only names that both have. Ray's workers import it too.
"""

import json
import os
import pickle
import sys
import threading
import time
from functools import cache
from pathlib import Path

import torch

import sdgbench
from sdgbench.orchestrator.execution import executor
from sdgbench.orchestrator.execution.ray import connection, trial, worker
from sdgbench.orchestrator.execution.ray import tune as our_tune
from sdgbench.orchestrator.execution.resources import Node
from sdgbench.orchestrator.training import readiness, scorer
from sdgbench.orchestrator.training.trainer import Trainer

GPUS, RUN_SECONDS = 64, 10
WORKERS = 4  # each has the clock of 16 GPUs, since 64 processes would take minutes to import torch
STEP_SECONDS = 0.005
FOLDER = Path(os.environ.get("STAND_IN_FOLDER", ""))
PACS = "benchmark: pacs\nsource: photo\nscale: paper\nevaluations: 30\nkeep_weights: true\n"
PACS += "batch_size: 128\nepochs: 30\n"  # so that the release takes as many steps

_train, _score = executor.train, scorer.Scorer.score
_computing = []  # the seconds of each step and each scoring


def _step(self, report=False):
    began = time.perf_counter()
    time.sleep(STEP_SECONDS)
    self.state.step, self.state.seconds = self.state.step + 1, self.state.seconds + STEP_SECONDS
    _computing.append(time.perf_counter() - began)
    names = ["loss/total", "loss/classification", "loss/consistency", "learning_rate"]
    return dict.fromkeys(names, 1 / self.state.step) if report else {}


def _logits(self, images):
    labels = torch.from_numpy(images.labels)
    return [(torch.randn(len(labels), 7) + 2 * torch.nn.functional.one_hot(labels, 7), labels)]


def _timed_score(*arguments):
    began = time.perf_counter()
    scores = _score(*arguments)
    _computing.append(time.perf_counter() - began)
    return scores


def _without_computing():
    """Steps only wait, and test images get random logits. All else is real."""
    Trainer.step, scorer._Tested.logits, scorer.Scorer.score = _step, _logits, _timed_score
    readiness.decode_images = lambda *_: None


def _launch(sweep, store, **options):
    (file := FOLDER / "sweep.yaml").write_text(PACS + sweep)
    result = sdgbench.run(file, store=FOLDER / store, cache=FOLDER / "cache", device="cpu", cpus_per_trial=1, **options)
    assert not result.unfinished


def timed_trial(config, **others):
    _without_computing()
    with (FOLDER / "starts").open("a") as file:
        print(os.getpid(), time.perf_counter() - sum(_computing), file=file)
    trial.trial(config, **others)


def fixed_cost():
    """From one run's start to the next's on one worker, less its steps and scoring. The first run fills the caches."""
    _without_computing()
    our_tune.trial = timed_trial
    _launch("seeds: 3\ngrid: {method: [erm, cperb], lr: [0.001, 0.002]}", "store", max_concurrent=1)
    workers, starts = zip(*map(str.split, (FOLDER / "starts").read_text().splitlines()), strict=True)
    assert (len(set(workers)), len(starts), len(list(FOLDER.glob("store/weights/*")))) == (1, 12, 12)
    return {"seconds": (float(starts[-1]) - float(starts[1])) / (len(starts) - 2)}


def _record():
    def recording(run, *arguments):
        events = list(_train(run, *arguments))
        (FOLDER / "events").write_bytes(pickle.dumps((events, run.spec.parameters())))
        yield from events

    executor.train = recording
    _launch("seeds: 1\nmethod: cperb", "recorded", executor="local")


@cache
def _recorded():
    return pickle.loads((FOLDER / "events").read_bytes())


def _replayed(*_):
    events = _recorded()[0]
    (FOLDER / f"{os.getpid()}.ready").touch()
    while not (FOLDER / "go").exists():
        time.sleep(0.01)
    for event in events:
        time.sleep(RUN_SECONDS * WORKERS / GPUS / len(events))
        yield event


@cache
def _speed_up_the_workers_clock():
    executor.train = _replayed
    worker._LOOK_SECONDS *= WORKERS / GPUS


def replaying_trial(config, **others):
    _speed_up_the_workers_clock()
    trial.trial(config, **others)


def _throughput(launch, runs):
    """From when every worker is ready until MLflow has marked the last run as finished."""
    from mlflow import MlflowClient

    clocks, set_terminated = [], MlflowClient.set_terminated

    def start():
        while len(list(FOLDER.glob("*.ready"))) < WORKERS:
            time.sleep(0.1)
        clocks.append((time.perf_counter(), time.process_time()))
        (FOLDER / "go").touch()

    def timed(*arguments, **options):
        set_terminated(*arguments, **options)
        clocks.append((time.perf_counter(), time.process_time()))

    MlflowClient.set_terminated = timed
    threading.Thread(target=start, daemon=True).start()
    launch()
    assert len(clocks) == 1 + runs
    seconds, cpu_seconds = ((end - began) / runs for began, end in zip(clocks[0], clocks[-1], strict=True))
    return {"seconds": seconds, "cpu_seconds": cpu_seconds, "gpus": RUN_SECONDS / seconds}


def replay(runs):
    from sdgbench.orchestrator.launch import machines

    _without_computing()
    _record()
    our_tune.trial, machines.this_machine = replaying_trial, lambda: Node("this machine", WORKERS, 0)
    found = _throughput(lambda: _launch(f"seeds: {runs}\nmethod: cperb", "store"), runs)
    assert len(list(FOLDER.glob("store/weights/*.safetensors"))) == runs
    return found


def plain_trial(config):
    from ray import tune

    folder = Path(tune.get_context().get_trial_dir())
    for event in _replayed():
        files = getattr(event, "predictions", {}) | {
            k: v.encode() for k, v in vars(event).get("class_tables", {}).items()
        }
        files |= {name: vars(event)[name] for name in ("png", "weights") if name in vars(event)}
        for name, content in files.items():
            (folder / name.replace("/", "-")).write_bytes(content)
        if hasattr(event, "metrics"):
            tune.report(event.metrics)


def plain_tune(runs):
    """What a user would write, on the events that `replay` recorded, and with our switches against outside contact."""
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    # As tags, since the callback would log each number of a trial's config again with every report.
    settings = {name: str(value) for name, value in _recorded()[1].items()}
    logger = MLflowLoggerCallback(
        f"sqlite:///{FOLDER}/plain.db", experiment_name="a", tags=settings, save_artifact=True
    )

    def launch():
        with connection.local_ray(Node("this machine", WORKERS, 0)):
            tune.Tuner(
                plain_trial,
                tune_config=tune.TuneConfig(num_samples=runs, reuse_actors=True),
                run_config=tune.RunConfig(storage_path=str(FOLDER / "plain"), verbose=0, callbacks=[logger]),
            ).fit()

    for earlier in [*FOLDER.glob("*.ready"), FOLDER / "go"]:
        earlier.unlink()
    found = _throughput(launch, runs)
    assert len(list(FOLDER.glob("mlruns/**/weights"))) == runs
    return found


def main():
    name, *counts = sys.argv[1:]
    (FOLDER / "found.json").write_text(json.dumps(globals()[name](*map(int, counts))))
