"""The installed command, with real Ray, MLflow and training."""

import json
import os
import shutil
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests import miniature
from tests.support import LOCAL, client, in_process, mlflow_runs, sdgbench

pytestmark = pytest.mark.slow

SWEEP = """
benchmark: pacs
method: cperb
source: [photo, sketch]
seeds: 1
backbone: convnet
image_size: 16
batch_size: 4
steps: 4
rows:
  ERM: {method: erm}
  CPerb: {}
  Explodes: {lr: 1e30}
"""
RUN = ("run", "mine.yaml", "--scale", "small", "--data", "data", "--device", "cpu")


@pytest.fixture(scope="module")
def launched(tmp_path_factory, cache, empty_store):
    """Two launches from a folder with the user's own models.py. Ray fails to store one run's weights."""
    folder = tmp_path_factory.mktemp("project")
    miniature.pacs(folder / "data")
    (folder / "mine.yaml").write_text(SWEEP)
    (folder / "models.py").write_text("raise ImportError('the models.py of the user')")
    plan = make_plan([str(folder / "mine.yaml")], scale="small")
    store = shutil.copytree(empty_store, folder / "sdgbench-store")
    obstacle = store / "weights" / f"{plan.runs[0].spec.id}.safetensors"
    obstacle.mkdir(parents=True)
    first = sdgbench(*RUN, cwd=folder, env=os.environ | {"PYTHONPATH": os.pathsep.join([".", *sys.path])}, status=1)
    status = json.loads(in_process("status", "--json", cwd=folder).stdout)["runs"]
    obstacle.rmdir()
    second = in_process(*RUN, *LOCAL, cwd=folder, status=0)
    return SimpleNamespace(folder=folder, store=store, plan=plan, first=first, status=status, second=second)


def test_one_failing_run_does_not_stop_the_others(launched):
    states = {run["id"]: run["state"] for run in launched.status}
    assert [states[run.spec.id] for run in launched.plan.runs] == ["failed"] + ["finished"] * 3 + ["diverged"] * 2
    assert "IsADirectoryError" in next(run["error"] for run in launched.status if run["state"] == "failed")
    assert "5/6 done, 1 failed" in launched.first.stderr
    assert "left]" in launched.first.stderr
    assert "\x1b" not in launched.first.stderr


def test_the_next_launch_trains_only_the_failed_run(launched):
    assert "6 runs: 5 stored, 1 to do" in launched.second.stderr
    assert launched.second.stdout.startswith("mine\n")
    assert "missing" in launched.first.stdout
    assert "missing" not in launched.second.stdout
    assert [run.info.status for run in mlflow_runs(launched.store, "pacs")] == ["FINISHED"] * 6


def test_mlflow_holds_parameters_curves_scores_and_provenance(launched, cache):
    planned = launched.plan.runs[2]
    (run,) = [r for r in mlflow_runs(launched.store, "pacs") if r.data.tags["sdgbench.id"] == planned.spec.id]
    expected = {"source": "photo", "seed": "0", "split": "p2-ud-random", "lambda": "5", "position": "layer1"}
    assert run.data.params.items() >= (expected | {"lr": "0.004"}).items()
    for tag in ("version.torch", "version.ray", "version.sdgbench", "hardware.processor", "precision"):
        assert run.data.tags[f"sdgbench.{tag}"]
    assert run.data.metrics["speed/images_per_second"] > 0
    mlflow = client(launched.store)
    assert sorted(point.step for point in mlflow.get_metric_history(run.info.run_id, "loss/consistency")) == [
        1,
        2,
        3,
        4,
    ]
    artifacts = [file.path for file in mlflow.list_artifacts(run.info.run_id)]
    assert artifacts == ["per-class_500", "predictions", "routes.png", "spec.json"]

    # A reused worker gives what a fresh, plain call gives.
    plain = list(train(planned, WorkerConfig(launched.folder / "data", Cache(cache))))[-1].metrics
    for key in ("loss/total", "accuracy_500/art_painting", "accuracy_500/cartoon", "accuracy_500/sketch"):
        assert run.data.metrics[key] == pytest.approx(plain[key], rel=1e-4)


def test_a_finished_sweep_starts_no_ray(launched):
    again = sdgbench(*RUN, cwd=launched.folder, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert "torch" in imported
    assert imported.isdisjoint({"mlflow", "sqlalchemy", "torch._dynamo"})
    assert "ray" not in imported
    assert again.stdout == launched.second.stdout


def test_a_moved_project_reports_the_same_without_the_data(launched, tmp_path, command):
    command("report", "mine", "--store", launched.store, "--out", "before")
    launched.folder.rename(tmp_path / "gone")
    try:
        shutil.copytree(tmp_path / "gone", tmp_path / "moved", ignore=shutil.ignore_patterns("data"))
        in_process("report", "mine", "--store", "moved/sdgbench-store", "--out", "after", cwd=tmp_path, status=0)
    finally:
        (tmp_path / "gone").rename(launched.folder)
    for name in ("mine@small.md", "mine@small.tex", "mine@small.csv", "cells.parquet", "runs.parquet"):
        assert (tmp_path / "after" / name).read_bytes() == (tmp_path / "before" / name).read_bytes()

    cell = pd.read_parquet(tmp_path / "after/cells.parquet").query("row == 'CPerb' and column == 'Photo'").iloc[0]
    (run,) = [r for r in mlflow_runs(launched.store, "pacs") if r.data.tags["sdgbench.id"] in cell["run_ids"]]
    scores = [run.data.metrics[f"accuracy_500/{target}"] for target in ("art_painting", "cartoon", "sketch")]
    assert cell["mean"] == pytest.approx(sum(scores) / 3)


def test_a_new_evaluation_uses_stored_weights_and_trains_only_without_them(launched, tmp_path):
    store = shutil.copytree(launched.store, tmp_path / "copy")
    (store / "weights" / f"{launched.plan.runs[3].spec.id}.safetensors").unlink()
    options = ("--store", store, "--set", "eval_images=none", "--only", "row=CPerb")
    planned = json.loads(in_process("plan", *RUN[1:4], *options, "--json", cwd=launched.folder).stdout)["runs"]
    assert [(run["state"], run["work"]) for run in planned] == [("finished", "evaluate"), ("finished", "train")]
    in_process(*RUN, *options, *LOCAL, cwd=launched.folder, status=0)
    scored = [run.data.metrics for run in mlflow_runs(store, "pacs") if "accuracy/cartoon" in run.data.metrics]
    # The miniature domains have fewer than 500 images, so the two evaluations must agree.
    assert [metrics["accuracy/cartoon"] - metrics["accuracy_500/cartoon"] for metrics in scored] == [0, 0]
