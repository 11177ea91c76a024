"""What every registered method must do."""

import math
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import BACKBONES, METHODS, setting_owners
from sdgbench.orchestrator.registry.settings import declared
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.events import Finished, Progress, Resumed, Saved
from sdgbench.orchestrator.training.inputs import worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import evaluate, train
from sdgbench.orchestrator.training.trainer import assemble

NAMES = sorted(METHODS.classes)
TINY = {"wideresnet": "wideresnet.depth: 10\nwideresnet.width: 1", "digitnet": "", "convnet": ""}


@pytest.fixture
def worker(cache):
    return WorkerConfig(None, Cache(cache))


@pytest.fixture
def planned(sweep_file):
    def plan(method, backbone="wideresnet", *settings, sources=False):
        lines = ["benchmark: demo", f"method: {method}", f"backbone: {backbone}", TINY.get(backbone, "weights: none")]
        lines += ["source: plain+noisy"] * (sources or METHODS[method].needs_sources > 1)
        path = sweep_file("\n".join([*lines, "image_size: 32", "batch_size: 4", "eval_images: 4", "lr: 1e-3"]))
        return replace(make_plan([path], scale="smoke", overrides=settings).runs[0], keep_weights=True)

    return plan


def trained(run, worker):
    *_, last = train(run, worker)
    assert isinstance(last, Finished)
    assert math.isfinite(last.metrics["loss/total"])
    return last


@pytest.mark.parametrize("name", NAMES)
def test_it_repeats_from_its_seed_and_is_not_random_at_evaluation(name, planned, worker):
    run = planned(name)
    first = trained(run, worker)
    assert {"loss/classification", "accuracy_4/target_mean", "speed/flops_per_image"} <= first.metrics.keys()
    assert trained(run, worker).weights == first.weights
    assert all(tensor.isfinite().all() for tensor in safetensors.torch.load(first.weights).values())

    scores = list(evaluate(run, worker, first.weights))[-1].metrics
    assert scores
    assert scores.items() <= first.metrics.items()
    model = assemble(
        run.spec, worker_dataset(run.spec, worker), worker, Device.named("cpu"), first.weights
    ).method.model
    images, state = torch.rand(4, 3, 32, 32), torch.get_rng_state()
    logits = model.eval()(images)
    assert torch.get_rng_state().equal(state)
    if not METHODS[name].reads_test_batches(run.spec.method.settings):
        torch.testing.assert_close(model(images[:1]), logits[:1], atol=1e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMES if METHODS[name].needs_sources == 1])
def test_it_trains_on_several_sources(name, planned, worker):
    assert "accuracy_4/source_val/noisy" in trained(planned(name, sources=True), worker).metrics


def outcome(events):
    """Without the timings."""
    curves = [(event.step, event.metrics) for event in events if isinstance(event, Progress)]
    return curves, {k: v for k, v in events[-1].metrics.items() if not k.startswith("speed/")}, events[-1].weights


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_it_can_be_stopped_after_every_step_and_ends_the_same(name, planned, worker, tmp_path):
    run, eager = planned(name, "wideresnet", "steps=6"), replace(worker, checkpoint_seconds=0)
    events = []
    while not events or isinstance(events[-1], Saved):
        # As another worker would find them.
        torch.manual_seed(len(events))
        np.random.seed(len(events))
        for event in train(run, eager, checkpoint_file=tmp_path / "checkpoint"):
            events.append(event)
            if isinstance(event, Saved):
                break
    assert [event.step for event in events if isinstance(event, Resumed)] == list(range(1, events[-1].step))
    assert outcome(events) == outcome(list(train(run, worker)))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_it_takes_finite_steps_in_bf16_and_in_parts(name, planned, worker, monkeypatch):
    monkeypatch.setattr(Device, "named", lambda name: Device("cpu", True, torch.channels_last))
    run = planned(name, "wideresnet", "batch_size=8", "accumulate=2")
    assert trained(run, worker).metrics["loss/classification"] > 0


@pytest.mark.parametrize("name", NAMES)
def test_every_backbone_is_served_or_refused_at_planning_with_a_reason(name, planned):
    for backbone, cls in [(name, cls) for name, cls in BACKBONES.classes.items() if cls.strides]:
        lacking = [trait for trait in METHODS[name].needs if trait not in cls.traits]
        if cls.segments or lacking:
            with pytest.raises(InputError, match="cannot serve" if cls.segments else f"needs {lacking[0]}"):
                planned(name, backbone, "image_size=64")
        else:
            assert planned(name, backbone, "image_size=64").spec.method.name == name


@pytest.mark.parametrize("name", NAMES)
def test_its_settings_cannot_be_reached_by_a_key_that_means_something_else(name):
    # MixStyle and EFDMix are perturbations too, where `alpha` means the same.
    twin = METHODS[name].name in ("mixstyle", "efdmix")
    others = {key for role, part in setting_owners() if role != "method" for key in declared(part)}
    others -= {"alpha"} if twin else set()
    others |= set() if name == "cperb" else set(declared(METHODS["cperb"]))
    assert others.isdisjoint(declared(METHODS[name]))


@pytest.mark.parametrize("sweep", ["table-01", "table-06", "table-10", "figure-05", "pden-digits"])
@pytest.mark.parametrize("scale", ["small", "medium"])
def test_no_rival_is_planned_to_cost_more_than_three_cperb_runs_below_paper_scale(sweep, scale):
    costs = {run.spec.method.name: run.core_seconds for run in make_plan([sweep], scale=scale, seeds=1).runs}
    assert max(costs.values()) <= 3 * costs["cperb"]
