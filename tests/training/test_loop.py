import io
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.benchmarks.demo import Demo
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.cperb import CPerb
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import BACKBONES, PERTURBATIONS
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.events import Diverged, Finished, Progress, Restarted, Resumed, Saved
from sdgbench.orchestrator.training.inputs import Dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import evaluate, train
from tests.support import narrow_vit, with_large_ones_slow

FEATURES = list(PERTURBATIONS.classes)
CLASSIFIERS = with_large_ones_slow(name for name, cls in BACKBONES.classes.items() if cls.strides and not cls.segments)


def planned(*overrides, row="CPerb", seed=0):
    return make_plan(["demo"], overrides=["steps=6", f"seed={seed}", *overrides], only=[f"row={row}"]).runs[0]


@pytest.fixture
def worker(cache):
    return WorkerConfig(None, Cache(cache))


def result(run, worker):
    return list(train(run, worker))[-1]


def test_training_learns_and_the_scores_are_those_of_the_stored_weights(worker):
    run = planned("steps=150", row="ERM")
    finished = result(run, worker)
    assert finished.step == 150
    assert finished.metrics["accuracy/source_val"] > 80

    model = ConvNet(10, Demo.normalisation).eval()
    model.net.load_state_dict(safetensors.torch.load(finished.weights))
    expected = {}
    for target in ["colour", "faded", "shadow", "noisy"]:
        images = Demo().read(None, target).sets["test"]
        predicted = model(
            torch.stack([torch.tensor(Framing(16, 16).apply(images.open(i))) for i in range(497)]) / 255
        ).argmax(dim=1)
        expected[f"accuracy/{target}"] = 100 * int((predicted == torch.tensor(images.labels)).sum()) / 497
    expected["accuracy/target_mean"] = sum(expected.values()) / 4
    for metrics in (finished.metrics, list(evaluate(run, worker, finished.weights))[-1].metrics):
        assert {key: metrics[key] for key in expected} == pytest.approx(expected)


def test_the_seed_alone_decides_the_weights(worker):
    first, other, again = (result(planned("eval_images=2", seed=seed), worker).weights for seed in (0, 1, 0))
    assert first == again != other


def test_evaluating_more_often_does_not_change_training(worker):
    often, once = (result(planned(f"evaluations={count}", "eval_images=2"), worker) for count in (6, 1))
    assert often.weights == once.weights


def test_methods_get_the_same_start_and_the_same_batches(worker, monkeypatch):
    seen = {}
    for method, row in {ERM: "ERM", CPerb: "CPerb"}.items():

        def spy(self, batch, losses=method.losses, row=row):
            seen.setdefault(row, [self.model.net["fc"].weight.detach().clone()]).extend([batch.images, batch.labels])
            return losses(self, batch)

        monkeypatch.setattr(method, "losses", spy)
        result(planned("eval_images=2", row=row), worker)
    assert len(seen["ERM"]) == 13
    torch.testing.assert_close(seen["ERM"], seen["CPerb"], atol=0, rtol=0)


def test_streaming_trains_the_same_weights_as_the_cache(worker, tmp_path):
    streaming = WorkerConfig(None, Cache(tmp_path, limit=0, workers=3))
    assert result(planned("evaluations=1"), streaming).weights == result(planned("evaluations=1"), worker).weights
    assert not list(tmp_path.glob("*.npy"))


def test_accumulation_gives_the_whole_batchs_step_when_no_layer_mixes_images(worker):
    def weights(parts, backbone):
        run = planned(f"accumulate={parts}", "eval_images=2", "steps=2", row="ERM")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.nn, "BatchNorm2d", backbone)
            return safetensors.torch.load(result(run, worker).weights)

    torch.testing.assert_close(weights(4, torch.nn.Identity), weights(1, torch.nn.Identity))
    assert weights(4, torch.nn.BatchNorm2d)["layer1.1.num_batches_tracked"] == 8


@pytest.mark.parametrize("backbone", CLASSIFIERS)
@narrow_vit()
def test_every_backbone_takes_finite_cperb_steps_with_every_perturbation(worker, backbone):
    settings = [f"backbone={backbone}", "weights=none", "image_size=32", "batch_size=4", "steps=1", "lr=1e-4"]
    run = planned(*settings, "eval_images=2", f"feature={'+'.join(FEATURES)}")
    assert result(replace(run, keep_weights=False), worker).metrics["loss/consistency"] > 0


@pytest.mark.parametrize("backbone", CLASSIFIERS)
@narrow_vit()
def test_logits_stay_in_float32_under_bf16(worker, backbone):
    spec = planned(f"backbone={backbone}", "weights=none", "image_size=32").spec
    with torch.autocast("cpu", torch.bfloat16), torch.no_grad():
        assert Dataset(spec.benchmark, None).backbone(spec, {})(torch.rand(2, 3, 32, 32)).dtype == torch.float32


def test_pretrained_weights_keep_their_normalisation_on_any_benchmark():
    for weights, red in {"none": 0.5, "microsoft/resnet-18": 0.485}.items():
        spec = planned("backbone=resnet18", f"weights={weights}").spec
        assert Dataset(spec.benchmark, None).backbone(spec, {}, pretrained=False).mean[0, 0] == pytest.approx(red)


def test_a_loss_that_is_not_finite_ends_the_run_as_diverged(worker):
    events = list(train(planned("lr=1e30"), worker))
    assert isinstance(events[-1], Diverged)
    assert all(math.isfinite(v) for event in events if isinstance(event, Progress) for v in event.metrics.values())


def test_data_that_changed_after_the_launch_is_refused(worker):
    with pytest.raises(InputError, match="not the data that the launch found"):
        result(planned(), replace(worker, fingerprints={"demo": {}}))


@pytest.mark.parametrize("feature", FEATURES)
def test_bf16_and_channels_last_give_about_the_same_loss(worker, monkeypatch, feature):
    run = planned(f"feature={feature}", "steps=2", "evaluations=1", "eval_images=8", "batch_size=16")
    plain = result(run, worker)
    monkeypatch.setattr(Device, "named", lambda name: Device("cpu", True, torch.channels_last))
    fast = result(run, worker)
    assert fast.metrics["loss/total"] != plain.metrics["loss/total"]
    assert fast.metrics["loss/total"] == pytest.approx(plain.metrics["loss/total"], rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("table", ["table-06", "table-09"])
def test_the_larger_backbones_take_finite_cperb_steps_from_downloaded_weights(real_data, worker, table):
    short = ["steps=3", "batch_size=4", "eval_images=4"]
    plan = make_plan([table], scale="small", seeds=1, overrides=short, only=["source=photo", "routes=O+F+I+IF"])
    finished = result(replace(plan.runs[0], keep_weights=False), replace(worker, data=real_data))
    assert plan.runs[0].spec.backbone.settings["weights"]
    assert finished.metrics["loss/consistency"] > 0


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("feature", FEATURES)
def test_weights_trained_on_a_gpu_score_the_same_on_a_cpu(worker, feature):
    run = planned(f"feature={feature}", "steps=100")
    finished = result(run, replace(worker, device="cuda"))
    assert isinstance(finished, Finished)
    on_cpu = list(evaluate(run, worker, finished.weights))[-1]
    assert on_cpu.metrics["accuracy/source_val"] == pytest.approx(finished.metrics["accuracy/source_val"], abs=3)


@pytest.mark.slow
def test_a_plain_script_trains_without_ray_or_mlflow(cache):
    script = f"""
import sys
sys.modules["ray"] = sys.modules["mlflow"] = None
from pathlib import Path
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
print(list(train(make_plan(["demo"], scale="smoke").runs[0], WorkerConfig(None, Cache(Path({str(cache)!r})))))[-1])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).startswith("Finished(step=4")


def test_a_curve_for_a_figure_changes_no_weight_and_survives_a_stop(worker, sweep_file, tmp_path):
    text = "benchmark: demo\nmethod: cperb\nsteps: 4\neval_images: 8\nkeep_weights: true\n"
    plain, curved = (make_plan([sweep_file(text + more)]).runs[0] for more in ("", "figure: low-frequency"))
    *_, curve, finished = train(curved, worker)
    assert finished.weights == result(plain, worker).weights

    def after_a_stop(first):
        file = tmp_path / f"{len(first.exhibits)}.pt"
        next(
            e for e in train(first, replace(worker, checkpoint_seconds=0), checkpoint_file=file) if isinstance(e, Saved)
        )
        events = list(train(curved, worker, checkpoint_file=file))
        return type(events[1]), np.load(io.BytesIO(events[-2].npz))["points"].tolist()

    points = np.load(io.BytesIO(curve.npz))["points"].tolist()
    assert [after_a_stop(first) for first in (curved, plain)] == [(Resumed, points), (Restarted, points)]
