import math
import subprocess
import sys
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from models.convnet import ConvNet
from orchestrator.benchmarks.demo import Demo
from orchestrator.benchmarks.recipe import Recipe
from orchestrator.errors import InputError
from orchestrator.evaluation.accuracy import accuracy
from orchestrator.methods.cperb import CPerb
from orchestrator.methods.erm import ERM
from orchestrator.planning.catalog import PERTURBATIONS
from orchestrator.planning.plan import make_plan
from orchestrator.training.batches import CachedImages
from orchestrator.training.device import Device
from orchestrator.training.events import Diverged, Finished, Progress
from orchestrator.training.job import Site
from orchestrator.training.loop import evaluate, learning_rate, train

FEATURES = list(PERTURBATIONS.classes)


def planned(*overrides, row="CPerb", seed=0):
    return make_plan(["demo"], overrides=["steps=6", f"seed={seed}", *overrides], only=[f"row={row}"]).runs[0]


@pytest.fixture
def site(cache):
    return Site(None, cache)


def result(run, site):
    return list(train(run, site))[-1]


def test_training_learns_and_the_scores_are_those_of_the_stored_weights(site):
    run = planned("steps=150", row="ERM")
    finished = result(run, site)
    assert finished.step == 150
    assert finished.metrics["accuracy/source_val"] > 80

    model = ConvNet(10, Demo.normalisation).eval()
    model.net.load_state_dict(safetensors.torch.load(finished.weights))
    expected = {}
    for target in ["colour", "faded", "shadow", "noisy"]:
        images = Demo().read(None).sets[f"{target}/test"]
        predicted = model(torch.stack([torch.tensor(images.decode(i, 16)) for i in range(497)]) / 255).argmax(dim=1)
        expected[f"accuracy/{target}"] = 100 * int((predicted == torch.tensor(images.labels)).sum()) / 497
    expected["accuracy/target_mean"] = sum(expected.values()) / 4
    for metrics in (finished.metrics, list(evaluate(run, site, finished.weights))[-1].metrics):
        assert {key: metrics[key] for key in expected} == pytest.approx(expected)


def test_the_seed_alone_decides_the_weights(site):
    first = result(planned(), site).weights
    assert result(planned(seed=1), site).weights != first
    assert result(planned(), site).weights == first


def test_evaluating_more_often_does_not_change_training(site):
    assert result(planned("evaluations=6"), site).weights == result(planned("evaluations=1"), site).weights


def test_methods_get_the_same_start_and_the_same_batches(site, monkeypatch):
    seen = {}
    for method, row in {ERM: "ERM", CPerb: "CPerb"}.items():

        def spy(self, batch, losses=method.losses, row=row):
            seen.setdefault(row, [self.model.net["fc"].weight.detach().clone()]).extend([batch.images, batch.labels])
            return losses(self, batch)

        monkeypatch.setattr(method, "losses", spy)
        result(planned(row=row), site)
    assert len(seen["ERM"]) == 13
    torch.testing.assert_close(seen["ERM"], seen["CPerb"], atol=0, rtol=0)


@pytest.mark.parametrize("resident", [False, True])
def test_an_epoch_shows_each_image_once_with_its_label(cache, resident):
    images = Demo().read(None).sets["plain/val"]
    labels = {images.decode(i, 8).tobytes(): label for i, label in enumerate(images.labels)}
    cached = CachedImages(images, 8, cache, Device.named("cpu"), resident)
    recipe = Recipe(image_size=8, batch_size=64, epochs=2, lr=1, schedule="step", crop_area=1, flip=False)
    assert recipe.total_steps(200) == 6
    shown = []
    for step in range(6):
        batch = cached.training_batch(recipe, 0, step)
        keys = [(image * 255).round().byte().numpy().tobytes() for image in batch.images]
        assert [labels[key] for key in keys] == batch.labels.tolist()
        shown += keys
    assert len(set(shown[:192])) == len(set(shown[192:])) == 192
    assert shown[:192] != shown[192:]


def test_schedules_equal_torchs():
    recipe = Recipe(image_size=8, batch_size=2, steps=30, lr=0.004, schedule="step", crop_area=1, flip=False)
    schedulers = torch.optim.lr_scheduler
    for name, make in {
        "step": lambda o: schedulers.StepLR(o, 24),
        "cosine": lambda o: schedulers.CosineAnnealingLR(o, 30),
    }.items():
        optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.004)
        scheduler = make(optimiser)
        for step in range(30):
            assert learning_rate(replace(recipe, schedule=name), step, 30) == pytest.approx(scheduler.get_last_lr()[0])
            optimiser.step()
            scheduler.step()


def test_a_loss_that_is_not_finite_ends_the_run_as_diverged(site):
    events = list(train(planned("lr=1e30"), site))
    assert isinstance(events[-1], Diverged)
    assert all(math.isfinite(v) for event in events if isinstance(event, Progress) for v in event.metrics.values())


def test_logits_that_are_not_finite_give_no_accuracy():
    logits, labels = torch.tensor([[2.0, 1], [0, 1], [3, 1], [0, 1]]), torch.tensor([0, 0, 0, 1])
    assert accuracy(lambda x: x, [(logits[:3], labels[:3]), (logits[3:], labels[3:])]) == 75
    assert math.isnan(accuracy(lambda x: x, [(logits * math.nan, labels)]))


def test_data_that_changed_after_the_launch_is_refused(site):
    with pytest.raises(InputError, match="changed after the launch"):
        result(planned(), replace(site, fingerprints={"demo": {}}))


@pytest.mark.parametrize("feature", FEATURES)
def test_bf16_and_channels_last_give_about_the_same_loss(site, monkeypatch, feature):
    run = planned(f"feature={feature}", "steps=2", "evaluations=1", "eval_images=8")
    plain = result(run, site)
    monkeypatch.setattr(Device, "named", lambda name: Device("cpu", True, torch.channels_last))
    fast = result(run, site)
    assert fast.metrics["loss/total"] != plain.metrics["loss/total"]
    assert fast.metrics["loss/total"] == pytest.approx(plain.metrics["loss/total"], rel=0.02)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("feature", FEATURES)
def test_weights_trained_on_a_gpu_score_the_same_on_a_cpu(site, feature):
    run = planned(f"feature={feature}", "steps=100")
    finished = result(run, replace(site, device="cuda"))
    assert isinstance(finished, Finished)
    on_cpu = list(evaluate(run, site, finished.weights))[-1]
    assert on_cpu.metrics["accuracy/source_val"] == pytest.approx(finished.metrics["accuracy/source_val"], abs=3)


def test_a_plain_script_trains_without_ray_or_mlflow(cache):
    script = f"""
import sys
sys.modules["ray"] = sys.modules["mlflow"] = None
from pathlib import Path
from orchestrator.planning.plan import make_plan
from orchestrator.training.job import Site
from orchestrator.training.loop import train
print(list(train(make_plan(["demo"], scale="smoke").runs[0], Site(None, Path({str(cache)!r}))))[-1])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).startswith("Finished(step=4")
