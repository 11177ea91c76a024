"""Inputs and commands that several test files need."""

import subprocess
import sys
from pathlib import Path

from mlflow import MlflowClient

from orchestrator.tracking import database
from orchestrator.tracking.records import read_records
from orchestrator.tracking.writer import Writer
from orchestrator.training.events import Finished, Started

SDGBENCH = str(Path(sys.executable).with_name("sdgbench"))
PAIR = str(Path(__file__).with_name("pair.yaml"))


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
        writer = open_writer(store, plan.runs[0].spec.dataset)
        for run in plan.runs:
            event = outcome(run)
            if isinstance(event, int | float):
                event = Finished(10, {evaluation.key: event for evaluation in run.evaluations})
            writer.record(run, Started({"precision": precision}))
            writer.record(run, event)
        writer.close()
        return store.save_layouts(plan.layouts)
