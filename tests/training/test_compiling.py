"""When a run is compiled, and what becomes of it when that cannot be done."""

import sysconfig
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import pytest
import torch
from functorch.compile import nop
from torch._dynamo.backends.common import aot_autograd
from torch.torch_version import TorchVersion

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.launch import machine_checks
from sdgbench.orchestrator.launch.progress import LaunchProgress
from sdgbench.orchestrator.methods.common import compiling
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training import readiness
from sdgbench.orchestrator.training.events import Uncompiled
from sdgbench.orchestrator.training.job import Job, WorkerConfig
from sdgbench.orchestrator.training.loop import train
from sdgbench.orchestrator.training.readiness import check_compiler
from tests.support import mlflow_runs, record_launch


@pytest.fixture
def plan():
    return make_plan(["demo"], scale="smoke", seeds=1, only=["row=ERM"])


@pytest.fixture
def worker(cache, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "")
    return WorkerConfig(None, Cache(cache), compile="on")


@pytest.mark.parametrize(
    ("benchmark", "settings", "compiles"),
    [("pacs", [], False), ("pacs", ["steps=50000"], True), ("domainnet", [], True), ("cifar10", [], True)],
)
def test_by_default_only_long_runs_on_a_gpu_are_compiled(benchmark, settings, compiles, cache):
    run = make_plan({"benchmark": benchmark, "method": "cperb"}, scale="paper", seeds=1, overrides=settings).runs[0]
    assert WorkerConfig(None, Cache(cache), "cuda").compiles(run) == compiles
    assert not WorkerConfig(None, Cache(cache), "cpu").compiles(run)
    assert not WorkerConfig(None, Cache(cache), "cuda", compile="off").compiles(run)


def test_without_pythons_headers_a_launch_refuses_and_a_node_that_joins_goes_on(plan, worker, monkeypatch, tmp_path):
    monkeypatch.setattr(sysconfig, "get_path", lambda *_: str(tmp_path))
    with pytest.raises(InputError, match=r"has no Python\.h"):
        check_compiler(worker)
    started, notice, *_, finished = train(plan.runs[0], worker)
    assert started.environment["compiled"] == "false"
    assert "Python.h" in notice.reason
    assert finished.step == 4


def test_a_compiled_pass_keeps_the_gradients_of_a_float32_layer_in_float32(monkeypatch):
    def classify(pooled, weight):
        with torch.autocast("cpu", enabled=False):
            return pooled @ weight

    def gradient(function):
        with torch.autocast("cpu", torch.bfloat16):
            logits = function(pooled, weight)
        return torch.autograd.grad(logits.square().sum(), weight)[0]

    monkeypatch.setattr(compiling, "_compiled", lambda function, _: torch.compile(function, backend="aot_eager"))
    pooled, weight = torch.linspace(0, 1, 32).view(4, 8), torch.linspace(0, 1, 24).view(8, 3).requires_grad_()
    compiler = compiling.Compiler()
    torch.testing.assert_close(gradient(partial(compiler.call, classify)), gradient(classify))
    assert compiler.failure is None


def test_graphs_are_refused_on_a_cpu(worker):
    with pytest.raises(InputError, match="--compile graphs needs a GPU"):
        check_compiler(replace(worker, compile="graphs"))


@pytest.mark.parametrize(("version", "is_refused"), [("2.12.1+cu128", True), ("2.13.0", False)])
def test_graphs_on_rays_workers_need_a_torch_that_keeps_them_for_each_thread(worker, monkeypatch, version, is_refused):
    monkeypatch.setattr(torch, "__version__", TorchVersion(version))
    monkeypatch.setattr(readiness, "compile_obstacle", lambda device: None)
    graphs = replace(worker, device="cuda", compile="graphs")
    check_compiler(graphs)
    with pytest.raises(InputError, match=r"needs torch 2\.13.*--executor local") if is_refused else nullcontext():
        check_compiler(replace(graphs, on_ray=True))


def test_doctor_compiles_as_training_does(monkeypatch):
    monkeypatch.setattr(machine_checks, "compile_obstacle", lambda device: None)
    monkeypatch.setattr(compiling, "_compiled", lambda function, _: torch.compile(function, backend="aot_eager"))
    assert machine_checks.try_compiling("cpu").verdict == "ok"
    monkeypatch.setattr(compiling.Compiler, "call", lambda *_: torch.no_such_option)
    assert "no_such_option" in machine_checks.try_compiling("cpu").text


def test_a_run_whose_backward_pass_does_not_compile_ends_as_an_eager_one_and_says_so(
    plan, worker, store, monkeypatch, capsys
):
    def fail(*_):
        raise OSError("no room for kernels")

    backend = aot_autograd(fw_compiler=nop, bw_compiler=fail)
    monkeypatch.setattr(compiling, "_compiled", lambda function, _: torch.compile(function, backend=backend))
    run = replace(plan.runs[0], keep_weights=True)
    events, eager = (list(train(run, each)) for each in (worker, replace(worker, compile="off")))
    assert events[-1].weights == eager[-1].weights
    (notice,) = [event for event in events if isinstance(event, Uncompiled)]

    progress = LaunchProgress([Job(run)])
    for _ in range(2):
        progress.update(Job(run), notice)
    assert capsys.readouterr().err.count("without torch.compile, since it failed with OSError: no room") == 1
    record_launch(store, plan, lambda _: [events[0], notice, replace(events[-1], weights=None)])
    tags = mlflow_runs(store.folder, "demo")[0].data.tags
    assert (tags["sdgbench.compiled"], tags["sdgbench.compile_problem"]) == ("false", notice.reason)
