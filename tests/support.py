"""Inputs and commands that several test files need."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from mlflow import MlflowClient
from PIL import Image

from orchestrator.tracking import database
from orchestrator.tracking.records import read_records
from orchestrator.tracking.writer import Writer
from orchestrator.training.events import Finished, Started

SDGBENCH = str(Path(sys.executable).with_name("sdgbench"))
DOMAINS = ["art_painting", "cartoon", "photo", "sketch"]
CLASSES = ["dog", "elephant", "giraffe", "guitar", "horse", "house", "person"]


def write_pacs(data):
    """A miniature PACS in the real layout: for each class, two training images and one for validation."""
    random = np.random.RandomState(0)
    (data / "pacs/splits").mkdir(parents=True)
    for domain in DOMAINS:
        lists = {"train": [], "crossval": []}
        for label, name in enumerate(CLASSES, start=1):
            (data / "pacs/images" / domain / name).mkdir(parents=True)
            for number in range(3):
                path = f"{domain}/{name}/{number}.png"
                Image.fromarray(random.randint(0, 256, (20, 20, 3), np.uint8)).save(data / "pacs/images" / path)
                lists["train" if number else "crossval"].append(f"{path} {label}\n")
        for split, lines in lists.items():
            (data / f"pacs/splits/{domain}_{split}_kfold.txt").write_text("".join(lines))
    return data


def sdgbench(*arguments, cwd, status=0, prefix=(), env=None):
    """Runs the installed command, and checks its exit status."""
    line = [*prefix, SDGBENCH, *map(str, arguments)]
    done = subprocess.run(line, cwd=cwd, env=env, capture_output=True, text=True, timeout=1200, check=False)
    assert done.returncode == status, done.stderr
    return done


def client(folder):
    return MlflowClient(database.uri(folder / "mlflow.db"))


def mlflow_runs(folder, benchmark):
    mlflow = client(folder)
    return mlflow.search_runs([mlflow.get_experiment_by_name(benchmark).experiment_id])


def open_writer(store, benchmark="pacs"):
    database.prepare(store)
    return Writer(store, read_records(store), {benchmark})


def record_launch(store, plan, outcome, precision="float32"):
    """Stores a launch without training. `outcome` gives each run's last event, or one score for all its targets."""
    with store.driving():
        writer = open_writer(store, plan.runs[0].spec.benchmark.name)
        for run in plan.runs:
            event = outcome(run)
            if isinstance(event, int | float):
                event = Finished(10, {evaluation.key: event for evaluation in run.evaluations})
            writer.record(run, Started({"precision": precision}))
            writer.record(run, event)
        writer.close()
        return store.save_layouts(plan.layouts)
