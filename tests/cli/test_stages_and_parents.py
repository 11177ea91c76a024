"""Runs that are read at a stage, and runs that fine-tune another."""

import io
import json

import pandas as pd
import pytest
import safetensors.torch
import torch
from PIL import Image

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.launch.pending import missing_jobs
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.model_selection import Results
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Diverged, Failed, Finished, Picture
from sdgbench.orchestrator.training.inputs import worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from sdgbench.orchestrator.training.trainer import serialised
from tests import miniature_digits
from tests.support import in_process, mlflow_runs, record_launch, sdgbench

FEW_SHOT = ["row=PDEN", "shots=1"]


@pytest.fixture(scope="module")
def worker(tmp_path_factory, cache):
    data = tmp_path_factory.mktemp("digits")
    miniature_digits.digits(data)
    return WorkerConfig(data, Cache(cache))


def smoke(sweep, *only, overrides=()):
    return make_plan([sweep], scale="smoke", seeds=1, only=only, overrides=overrides)


@pytest.mark.slow
def test_a_stage_of_a_long_run_is_the_run_that_stops_there(worker, sweep_file):
    def events(*settings):
        (run,) = smoke(sweep_file("benchmark: digits\nmethod: pden\nlr: 0.01"), overrides=settings).runs
        return list(train(run, worker))

    long, short = events("generators=3", "stage=2"), events("generators=2")
    (at_stage,) = [event for event in long if getattr(event, "step", 0) == short[-1].step]
    for key in ("loss/total", "accuracy_32/svhn"):
        assert at_stage.metrics[key] == short[-1].metrics[key]
    assert long[-1].metrics["stage_2/accuracy_32/svhn"] == short[-1].metrics["accuracy_32/svhn"]
    routes, *pictures = [event for event in long if isinstance(event, Picture)]
    assert routes.path == "routes.png"
    assert [picture.path for picture in pictures] == [f"generated/stage-0{k}.png" for k in (1, 2, 3)]
    assert Image.open(io.BytesIO(pictures[0].png)).size == (12 * 34, 5 * 34)


def test_a_lacking_stage_cannot_come_from_the_final_weights(store):
    plan = make_plan(["pden-digits"], seeds=1, only=["row=PDEN"])
    record_launch(store, plan, lambda run: 50)
    store.weights(plan.runs[0].spec.id).parent.mkdir()
    store.weights(plan.runs[0].spec.id).write_bytes(serialised(torch.nn.Linear(1, 1)))
    for options, from_weights in [({"only": ["row=K=3"]}, False), ({"only": ["row=w_cyc=20"]}, True)]:
        wanted = make_plan(["pden-sensitivity"], seeds=1, overrides=["eval_images=9"], **options)
        (job,) = missing_jobs(wanted, read_records(store), store)
        assert (job.run.spec.id, job.from_weights) == (plan.runs[0].spec.id, from_weights)


def test_fine_tuning_starts_from_the_parent_and_sees_only_its_shots_of_the_training_split(worker):
    parent, child = smoke("pden-few-shot", "row=PDEN", "shots=4").runs
    dataset = worker_dataset(child.spec, worker)
    shots = dataset.training(child.spec).images
    assert sorted(shots.labels) == sorted([*range(10)] * 4)
    split = dataset.domain("svhn_train").sets["train"]
    assert {shots.open(i).tobytes() for i in range(40)} <= {split.open(i).tobytes() for i in range(len(split))}

    parent.keep_weights = child.keep_weights = True
    before = list(train(parent, worker))[-1].weights
    after = list(train(child, worker, before))[-1].weights
    before, after = safetensors.torch.load(before), safetensors.torch.load(after)
    # Each of Adam's two steps moves a weight by about the rate at most.
    assert 0 < max(torch.dist(before[key], after[key], float("inf")) for key in before) < 2.1e-4


@pytest.mark.parametrize(
    ("outcome", "jobs", "cell"), [(Diverged(1), 0, "diverged"), (Failed("boom", ""), 2, "missing")]
)
def test_a_child_is_blocked_by_its_parent(store, command, outcome, jobs, cell):
    record_launch(store, smoke("pden-digits", "row=PDEN"), lambda run: outcome)
    plan, records = smoke("pden-few-shot", *FEW_SHOT), read_records(store)
    assert len(missing_jobs(plan, records, store)) == jobs
    assert {c.state for c in Table(Results(plan.layouts[0], records, store)).cells if c.row == "PDEN, shots=1"} == {
        cell
    }
    line = ("pden-few-shot", "--scale", "smoke", "--seeds", 1, "--only", FEW_SHOT[0], "--only", FEW_SHOT[1])
    assert json.loads(command("plan", *line, "--store", store.folder, "--json").stdout)["runs"][1]["state"] == "blocked"


def test_a_parent_without_weights_is_trained_again_only_for_a_child_that_is_missing(store):
    plan = smoke("pden-few-shot", *FEW_SHOT)
    record_launch(store, smoke("pden-digits", "row=PDEN"), lambda run: 50)
    parent, _ = missing_jobs(plan, read_records(store), store)
    assert (parent.run.keep_weights, parent.from_weights) == (True, False)
    record_launch(store, plan, lambda run: Finished(1, {each.key: 50.0 for each in run.evaluations}))
    assert missing_jobs(plan, read_records(store), store) == []


@pytest.mark.parametrize("executor", ["local", pytest.param("ray", marks=pytest.mark.slow)])
def test_one_launch_trains_the_parent_and_then_its_child(worker, tmp_path, command, store, executor):
    store.folder.rename(tmp_path / "sdgbench-store")
    only = ("--only", FEW_SHOT[0], "--only", FEW_SHOT[1])
    line = ("run", "pden-few-shot", "--scale", "smoke", "--seeds", 1, *only, "--data", worker.data)
    launch = in_process if executor == "local" else sdgbench
    done = launch(*line, "--executor", executor, "--cpus-per-trial", 1, cwd=tmp_path, status=0)
    assert "fine-tuned on that many images" in done.stdout.replace("\n", " ")
    child, parent = mlflow_runs(tmp_path / "sdgbench-store", "digits")
    assert child.data.params["parent"] == parent.data.tags["sdgbench.id"]
    assert len(list(tmp_path.glob(f"sdgbench-store/artifacts/*/{parent.info.run_id}/artifacts/generated/*.png"))) == 2
    assert "2 stored, 0 to do" in command(*line).stderr
    command("report", "pden-few-shot", "--out", "out")
    cells = pd.read_parquet(tmp_path / "out/cells.parquet").query("state == 'measured'")
    assert set(cells["row"]) == {"PDEN, shots=1"}
