"""Each optimisation computes what the plain way does. For ResNet's routes, see tests/methods/test_cperb.py."""

import copy
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend

from sdgbench import FeaturePerturbation, MixPatch
from sdgbench.models.backbone import IMAGENET
from sdgbench.models.convnet import ConvNet
from sdgbench.models.norms import folded
from sdgbench.models.pooling import quick_max_pooling
from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common import compiling
from sdgbench.orchestrator.methods.cperb import CPerb
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.registry.catalog import BACKBONES, METHODS, PERTURBATIONS
from sdgbench.orchestrator.registry.settings import declared
from sdgbench.orchestrator.spec import Part
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.events import Uncompiled
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from sdgbench.orchestrator.training.optimiser import Optimiser
from sdgbench.orchestrator.training.readiness import check_compiler
from sdgbench.perturbations.feature.dsu import DSU
from tests.speed import plain, tables
from tests.support import with_large_ones_slow

WITH_BATCH_NORM = [name for name, cls in BACKBONES.classes.items() if "batch norm" in cls.traits]


def backbone(name):
    cls = BACKBONES[name]
    torch.manual_seed(0)
    return cls(3, IMAGENET, **({"weights": None} if "weights" in declared(cls) else {}))


def step(model, feature=None, size=32, compile=False, **settings):
    """The loss, the gradients and the buffers after one step."""
    torch.manual_seed(1)
    images = torch.rand(4, 3, size, size).to(model.classifier.weight)
    batch = Batch(images, torch.tensor([0, 1, 2, 1]).to(images.device), torch.Generator().manual_seed(2))
    loss = CPerb(Setup(model, feature or MixPatch(), True, compile=compile), **settings).losses(batch)["total"]
    loss.backward()
    return loss, {name: p.grad for name, p in model.named_parameters()}, dict(model.named_buffers())


def separately(model):
    """As a plugin's subclass, whose routes each take their own pass."""
    twin = copy.deepcopy(model)
    twin.__class__ = type("Plugged", (type(model),), {})
    assert model.is_ordinary
    assert not twin.is_ordinary
    return twin


@pytest.mark.parametrize("name", with_large_ones_slow(["convnet", "digitnet", "osnet", "wideresnet"]))
def test_routes_in_one_batch_equal_separate_passes(name):
    model, size = backbone(name).double(), 16 if name == "wideresnet" else 32
    twin = separately(model)
    torch.testing.assert_close(step(model, size=size), step(twin, size=size))


class InPlaceAndSmaller(FeaturePerturbation):
    def perturb(self, x):
        return x.mul_(2)[:, :, 1:]


def test_a_perturbation_may_work_in_place_and_change_the_size():
    model = backbone("convnet").double()
    torch.testing.assert_close(step(copy.deepcopy(model), InPlaceAndSmaller()), step(separately(model), Smaller()))
    batch = Batch(torch.rand(2, 3, 8, 8).double(), torch.tensor([0, 1]), torch.Generator())
    assert CPerb(Setup(model, InPlaceAndSmaller(), True)).route_samples(batch)["IF: map"].shape == (2, 3, 7, 8)


class Smaller(FeaturePerturbation):
    def perturb(self, x):
        return 2 * x[:, :, 1:]


@pytest.mark.parametrize("name", with_large_ones_slow(WITH_BATCH_NORM))
def test_folded_batch_norm_gives_the_same_logits_and_leaves_the_model_as_it_was(name):
    model = backbone(name).double().eval()
    for norm in (module for module in model.modules() if isinstance(module, nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data.uniform_(0.5, 1)
    images, modules = torch.rand(2, 3, 32, 32).double(), list(model.modules())
    with torch.no_grad():
        expected = model(images)
        with folded(model):
            assert any(isinstance(module, nn.Identity) for module in set(model.modules()) - set(modules))
            torch.testing.assert_close(model(images), expected)
    assert list(model.modules()) == modules


@pytest.mark.parametrize("window", [(3, 2, 1), (2, 2, 0), (3, 1, 1), (3, 2, 0), (5, 3, 2), (2, 1, 1)])
@pytest.mark.parametrize("shape", [(8, 8), (7, 10), (11, 5)])
def test_quick_max_pooling_gives_torchs_values_and_nans(window, shape):
    pool, maps = nn.MaxPool2d(*window), torch.randn(2, 3, *shape)
    maps[0, 0, 3, 3] = torch.nan
    expected = pool(maps)
    with quick_max_pooling(pool):
        torch.testing.assert_close(pool(maps), expected, rtol=0, atol=0, equal_nan=True)
    assert "forward" not in vars(pool)


class OwnNorm(nn.BatchNorm2d): ...


@pytest.mark.parametrize(
    "change",
    [
        lambda stage: stage.add_module("1", OwnNorm(64)),
        lambda stage: stage[0].register_forward_pre_hook(lambda *_: None),
        lambda stage: setattr(stage[1], "forward", lambda x: x),
    ],
)
def test_a_users_layer_or_hook_turns_off_folding_and_shared_batches(change):
    model = backbone("convnet")
    assert model.is_ordinary
    change(model.net["layer1"])
    assert not model.is_ordinary


@pytest.mark.parametrize(
    "name", with_large_ones_slow([name for name, cls in BACKBONES.classes.items() if cls.ordinary_layers])
)
def test_a_shipped_backbone_has_only_known_layers(name):
    assert backbone(name).is_ordinary


def test_a_model_that_a_users_method_hooked_is_scored_as_it_is(cache, monkeypatch):
    seen = []

    class Hooking(ERM):
        name = "hooking"

        def __init__(self, setup):
            super().__init__(setup)
            self.model.net["layer1"][1].register_forward_hook(lambda norm, *_: seen.append(norm.training))

    monkeypatch.setitem(METHODS.classes, "hooking", Hooking)
    (run,) = make_plan(["demo"], scale="smoke", seeds=1, only=["row=ERM"]).runs
    list(train(replace(run, spec=replace(run.spec, method=Part("hooking", 1))), WorkerConfig(None, Cache(cache))))
    assert seen == [True] * 4 + [False] * 6  # four steps, five domains, and the count of FLOPs


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("nesterov", [False, True])
def test_the_fused_optimiser_steps_as_the_plain_one_also_for_a_parameter_that_joins_late(layout, nesterov):
    ours = nn.ModuleList([nn.Conv2d(3, 4, 3), nn.Conv2d(3, 4, 3), nn.Linear(2, 2)]).to(memory_format=layout)
    theirs = copy.deepcopy(ours)
    recipe = Recipe(batch_size=2, steps=4, lr=0.1, schedule="constant", image_size=8, flip=False, nesterov=nesterov)
    fused = Optimiser(ours.parameters(), ours[2], recipe, 4)
    simple = torch.optim.SGD(theirs.parameters(), 0.1, 0.9, weight_decay=5e-4, nesterov=nesterov, foreach=False)
    for number in range(4):
        images = torch.rand(2, 3, 4, 4)
        for first, late, head in (ours, theirs):
            head(first(images) + (late(images) if number > 1 else 0)).square().mean().backward()
        fused.step(number)
        simple.step()
        simple.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(
    ("flags", "scale", "bf16"),
    [
        ("avx512f amx_bf16 amx_tile", "medium", True),
        ("avx512f avx512_bf16", "medium", True),
        ("avx512_bf16 amx_bf16", "small", False),
        ("avx2 avx512f", "medium", False),
    ],
)
def test_a_cpu_trains_in_bf16_only_with_instructions_for_it_and_large_batches(flags, scale, bf16, monkeypatch):
    monkeypatch.setattr("sdgbench.orchestrator.training.device._cpu_description", lambda: f"flags\t: {flags}\n")
    (run,) = make_plan({"benchmark": "pacs", "source": "photo", "method": "cperb"}, scale=scale, seeds=1).runs
    assert Device.for_run("cpu", run.spec).bf16 is bf16


def test_channels_last_changes_nothing():
    model = ResNet18(3, IMAGENET, weights=None).double()
    torch.testing.assert_close(step(copy.deepcopy(model).to(memory_format=torch.channels_last)), step(model))


@pytest.mark.parametrize("feature", [MixPatch(scope="image"), MixPatch(split="p9-random"), DSU()])
def test_a_step_never_waits_for_the_device(feature, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    # A tensor on the meta device has no values, so reading one raises.
    loss, _, _ = step(backbone("convnet").to("meta"), feature)
    with pytest.raises(RuntimeError, match="meta"):
        loss.item()


def test_images_stay_on_the_device_while_there_is_room():
    device, pixels = Device("cpu", False, torch.contiguous_format, room=250), np.ones((100,), np.uint8)
    assert device.held("a", pixels) is device.held("a", pixels) is not None
    assert [device.held(key, pixels) is None for key in "bc"] == [False, True]


@pytest.mark.slow
def test_nothing_is_compiled_again_for_another_cut_lambda_or_trial(monkeypatch):
    counter = CompileCounterWithBackend("aot_eager")
    monkeypatch.setattr(
        compiling, "_compiled", lambda function, _: torch.compile(function, backend=counter, fullgraph=True)
    )
    for split, weight in [("p2-ud-random", 5), ("p4-random", 1), ("p9-equal", 0)]:
        compiled, eager = (
            step(backbone("convnet"), MixPatch(split=split), 16, on, lambda_=weight) for on in (True, False)
        )
        torch.testing.assert_close(compiled, eager)
    assert counter.frame_count == 2  # before the position, and after it


@pytest.mark.slow
def test_a_compiled_run_ends_as_an_eager_one_and_keeps_what_it_compiled(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "")
    (run,) = make_plan(["demo"], scale="smoke", seeds=1, only=["row=CPerb"], overrides=["evaluations=2"]).runs
    sites = [WorkerConfig(None, Cache(tmp_path), compile=choice) for choice in ("on", "off")]
    compiled, eager = (list(train(replace(run, keep_weights=True), worker))[-1] for worker in sites)
    assert compiled.metrics["loss/total"] == pytest.approx(eager.metrics["loss/total"], rel=1e-3)
    torch.testing.assert_close(
        *(safetensors.torch.load(end.weights) for end in (compiled, eager)), atol=1e-3, rtol=1e-3
    )
    assert any((tmp_path / "compiled").rglob("*.so"))
    assert compiled.metrics["speed/train_seconds"] < compiled.metrics["speed/compile_seconds"]


@pytest.mark.parametrize("settings", [{}, {"split": "p4-equal"}, {"shuffle": False}])
def test_the_benchmarks_baseline_computes_what_we_do(settings):
    model = ResNet18(3, IMAGENET, weights=None).double()
    before, after = plain.halves(copy.deepcopy(model.net), "layer1")
    batch = Batch(torch.rand(4, 3, 32, 32).double(), torch.tensor([0, 1, 2, 1]), torch.Generator())
    images = (batch.images - model.mean) / model.std
    torch.manual_seed(0)
    theirs = plain.cperb_loss(
        [after(before(images)), after(plain.mixpatch(before(images), **settings))], batch.labels, 5
    )
    torch.manual_seed(0)
    method = CPerb(Setup(model, MixPatch(**settings), True), routes=("O", "F"), position="layer1")
    ours = method.losses(batch)["total"]
    torch.testing.assert_close(ours, theirs)


def test_the_benchmarks_scripts_train_each_row_of_its_tables():
    def outcome(routes, weight, perturb):
        torch.manual_seed(0)
        x = torch.rand(4, 3, 8, 8).double().requires_grad_()
        out = perturb(x) if {"F", "IF"} & set(routes) else x
        values = torch.cat([out, *torch.autograd.grad(out.square().sum(), x)])
        return sorted(routes), weight, values.round(decimals=8).tolist()

    for table, rows in tables.ROWS.items():
        jobs = [{"routes": ["O", "F", "I", "IF"], "lambda": 5} | row for row in rows]
        theirs = [outcome(job["routes"], job["lambda"], partial(plain.perturbed, job=job)) for job in jobs]
        ours = []
        for run in make_plan([table], seeds=1, only=["source=photo"]).runs:
            settings = tables.ERM | dict(run.spec.method.settings)
            feature = nn.Sequential(*map(PERTURBATIONS.build, run.spec.features))
            ours.append(outcome(settings["routes"], settings["lambda"], feature))
        assert sorted(ours) == sorted(theirs), table


def test_only_declared_methods_are_compiled():
    setup = Setup(ConvNet(3, IMAGENET), MixPatch(), True, compile=True)
    assert type("Mine", (CPerb,), {})(setup).fast(torch.relu) is torch.relu
    assert CPerb(setup).fast(torch.relu) is not torch.relu


def test_compiling_without_a_compiler_is_refused_before_training(cache, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    check_compiler(WorkerConfig(None, Cache(cache)))
    with pytest.raises(InputError, match="--compile on cannot work, since the compiler no-such-compiler is not"):
        check_compiler(WorkerConfig(None, Cache(cache), compile="on"))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("choice", ["on", "graphs"])
def test_a_compiled_run_on_a_gpu_learns_and_reports_its_share_of_the_card(choice, cache):
    (run,) = make_plan(["demo"], seeds=1, only=["row=CPerb"]).runs
    *events, finished = train(run, WorkerConfig(None, Cache(cache), "cuda", compile=choice))
    assert not [event for event in events if isinstance(event, Uncompiled)]
    assert finished.metrics["accuracy/source_val"] > 90
    assert 0 < finished.metrics["speed/gpu_memory_share"] < 1
