"""What `plan` says that a launch will cost."""

import json
import os

import pytest

from sdgbench import plan
from sdgbench.models.backbone import IMAGENET
from sdgbench.orchestrator.launch.estimate import Estimator
from sdgbench.orchestrator.launch.probe import proportionate_steps
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import BACKBONES
from sdgbench.orchestrator.registry.settings import declared
from sdgbench.orchestrator.training.device import hardware
from sdgbench.orchestrator.training.events import Finished, Started
from sdgbench.orchestrator.training.job import Job
from sdgbench.orchestrator.training.trainer import serialised
from tests.speed.memory import in_one_worker
from tests.support import PAIR, record_launch, sdgbench

LINE = (PAIR, "--scale", "small", "--set", "steps=100", "--only", "source=photo", "--device", "cpu")


def timed(store, environment, rates):
    def outcome(run):
        speed = {"speed/images_per_second": rates[run.spec.method.name], "speed/test_images_per_second": 100}
        return [Started(environment), Finished(100, speed | {e.key: 1 for e in run.evaluations})]

    rows = ",".join({"erm": "ERM", "cperb": "CPerb"}[name] for name in rates)
    only = ["source=photo", f"row={rows}"]
    record_launch(store, make_plan([PAIR], scale="small", seeds=1, overrides=["steps=100"], only=only), outcome)


def estimate(command, *arguments):
    done = command("plan", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["estimate"]


def test_stored_runs_on_this_hardware_give_the_time(store, command):
    timed(store, hardware("cpu", 1), {"erm": 64, "cperb": 16})
    found = estimate(command, *LINE, "--store", store.folder, "--max-concurrent", 1)
    # Two more seeds of each: 3,200 training images, and twice 171 + 3 * 500 test images.
    expected = 2 * (3200 / 64 + 3200 / 16) + 4 * 3342 / 100
    assert (found["time"]["basis"], found["time"]["timed_jobs"]) == ("stored runs", 4)
    assert found["time"]["trial_seconds"] == pytest.approx(expected, abs=5)
    assert found["time"]["seconds"] == pytest.approx(expected, abs=30)
    assert found["store_bytes"] == pytest.approx(4 * 45e6, rel=0.02)
    assert "from 2 stored runs on 1 core of" in command("plan", *LINE, "--store", store.folder).stdout


@pytest.mark.parametrize(("stage", "scorings"), [("none", 4), (2, 1)])
def test_scoring_counts_once_for_each_stage_that_is_scored(sweep_file, stage, scorings):
    def seconds(method, images):
        (run,) = make_plan([sweep_file(f"benchmark: digits\nevaluations: 1\neval_images: {images}\n{method}")]).runs
        return Estimator([Job(run)]).duration("arithmetic", "", [], None).trial_seconds

    erm, pden = (
        seconds(method, 200) - seconds(method, 100)
        for method in ("method: erm", f"method: pden\ngenerators: 4\nstage: {stage}")
    )
    assert pden == pytest.approx(scorings * erm)


def test_other_hardware_and_other_workloads_are_named(store, command):
    timed(store, {"hardware.device": "cuda", "hardware.processor": "Some Card"}, {"erm": 64})
    said = command("plan", *LINE, "--store", store.folder).stdout
    assert "of trials, from 1 stored run on Some Card. 3 runs are unlike those timed" in said
    assert " here" not in said


def test_gpu_hours_come_from_a_gpus_stored_runs(store, command):
    timed(store, {"hardware.device": "cuda", "hardware.processor": "Some Card"}, {"erm": 1, "cperb": 0.5})
    # Two more seeds of each: 2 * (3,200 + 6,400) seconds of training, and 134 of scoring.
    assert "about 5.4 GPU-hours on Some Card" in command("plan", *LINE, "--store", store.folder).stdout
    figures = estimate(command, *LINE, "--store", store.folder)
    assert list(figures) == ["time", "store_bytes", "cache_bytes", "gpu_hours", "is_timed_on_gpu"]
    assert (figures["gpu_hours"], figures["is_timed_on_gpu"]) == (pytest.approx(5.4, abs=0.05), True)


def test_gpu_hours_without_a_timed_gpu_are_called_arithmetic(store):
    summary = plan(PAIR, seeds=1, only={"source": "photo", "row": "ERM"}).summary(store=store.folder)
    assert "GPU-hours on an H100, by arithmetic" in str(summary)
    # ResNet-18 on 50 epochs of 1,499 images is 4e14 multiply-adds: seconds of work, as is its scoring.
    assert 5 < 3600 * summary.gpu_hours < 30


def test_stored_runs_of_another_image_size_time_nothing(store, command):
    timed(store, hardware("cpu", 1), {"erm": 64})
    line = (*LINE, "--store", store.folder)
    said = command("plan", *line, "--set", "image_size=224").stdout
    assert "by arithmetic alone. The stored runs are too unlike the new ones to time them: 6 runs have" in said
    assert estimate(command, *line, "--set", "batch_size=16")["time"]["basis"] == "stored runs"


def test_without_timings_it_says_so_and_a_probe_takes_some(command, tmp_path, monkeypatch):
    monkeypatch.setattr("sdgbench.orchestrator.launch.probe._SECONDS", 0.1)
    assert "by arithmetic alone" in command("plan", "demo").stdout
    found = estimate(command, "demo", "--only", "row=ERM,CPerb", "--probe", "--device", "cpu", "--cache", "cache")[
        "time"
    ]
    assert (found["basis"], found["timings"], found["timed_jobs"]) == ("probe", 2, 6)
    assert not any(tmp_path.iterdir())
    assert "needs --data" in command("plan", *LINE, "--probe").stderr


@pytest.mark.parametrize(
    ("method", "least", "steps"),
    [
        ("erm", 0, 2),
        ("erm", 7, 7),
        ("erm", 5000, 200),
        ("pden\ngenerators: 20\nstage_length: 0.1", 7, 20),  # a stage lasts at least 2 steps, a tenth of 20
    ],
)
def test_a_probe_keeps_the_share_of_a_methods_stages(sweep_file, method, least, steps):
    (run,) = make_plan([sweep_file(f"benchmark: digits\nmethod: {method}")], seeds=1).runs
    assert proportionate_steps(run.spec, least) == steps


@pytest.mark.parametrize("name", [name for name in BACKBONES.classes if name not in ("vit", "timm")])
def test_backbones_declare_the_size_of_their_weights(name):
    cls = BACKBONES[name]
    model = cls(10, IMAGENET, **({"weights": None} if "weights" in declared(cls) else {}))
    assert len(serialised(model.net)) / 1e6 == pytest.approx(cls.megabytes, rel=0.03)


@pytest.mark.slow
def test_a_worker_does_not_grow_over_100_trials(tmp_path):
    # ResNet-18, since a small network leaves too little behind to show.
    settings = [f"--set={each}" for each in ("backbone=resnet18", "weights=none", "steps=1", "eval_images=2")]
    runs = in_one_worker(tmp_path, "demo", "--scale", "smoke", "--seeds", 100, "--only", "row=ERM", *settings)
    memory = runs["speed/memory_mib"]
    assert len(memory) == 100
    assert memory[80:].median() - memory[:20].median() < 45  # one copy of the weights


@pytest.mark.slow
def test_planning_without_a_store_waits_for_no_heavy_library(tmp_path):
    done = sdgbench("plan", "table-01", cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "torch" in imported
    assert imported.isdisjoint({"mlflow", "ray", "matplotlib", "torchvision", "pandas"})
