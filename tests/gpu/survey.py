"""Every registered part on the pretend GPU: `python -m tests.gpu.survey [NAME...]` prints what is wrong, and fails.

A name is that of a method, a feature perturbation or a backbone, or a key of `OTHERS` or `CHECKS`.
"""

import importlib
import pkgutil
import sys
import tempfile
import time
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import torch

from sdgbench.orchestrator import readouts
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.catalog import BACKBONES, METHODS, PERTURBATIONS
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.settings import weights_setting
from sdgbench.orchestrator.readouts.base import Readout
from sdgbench.orchestrator.training import batches
from sdgbench.orchestrator.training.job import WorkerConfig
from tests import miniature, miniature_synthia

TINY = {
    "benchmark": "demo",
    "method": "cperb",
    "backbone": {"name": "wideresnet", "depth": 10, "width": 1},
    "image_size": 32,
    "batch_size": 8,
    "train_images": 16,
    "steps": 4,
    "eval_images": 8,
    "lr": 1e-3,
}
# What the registries alone do not reach, as changes to TINY. Every readout must be asked for here.
OTHERS = {
    "stage": {"method": "pden", "stage": 1},
    "between-phases": {"method": "m-ada", "steps": 8},
    "adam": {"optimiser": "adam", "accumulate": 2, "padding": 2, "flip": True, "brightness": 0.2},
    "adamw": {"optimiser": "adamw", "recipe.clip_norm": 1, "recipe.classifier_only": 0.3, "recipe.layer_decay": 0.8}
    | {"recipe.dropout": 0.1, "recipe.freeze_batch_norm": True},
    "retrieval": {"benchmark": "reid", "source": "market1501", "train_images": None},
}
# Settings without which a backbone cannot be built.
BACKBONE_SETTINGS = {"timm": {"model": "test_vit"}}
# How many of a run's steps may wait. Each of M-ADA's two phases fits a new auto-encoder, and reads back what it made.
MAY_WAIT = {"m-ada": 2}


def backbone_case(name):
    cls = BACKBONES[name]
    start = {setting.name: None} if (setting := weights_setting(cls)) else {}
    case = {"backbone": {"name": name} | start | BACKBONE_SETTINGS.get(name, {}), "image_size": 64, "steps": 2}
    return case | ({"benchmark": "synthia", "method": "erm", "batch_size": 2} if cls.segments else {})


def planned(case, scratch):
    """Its run, and a worker with the data that it needs."""
    sweep = TINY | case
    only = [f"source={sweep.pop('source')}"] if "source" in sweep else []
    run = replace(make_plan(sweep, scale="smoke", seeds=1, only=only).runs[0], keep_weights=True)
    data = scratch / "data"
    if not (data / run.spec.benchmark.name).exists() and run.spec.benchmark.name == "synthia":
        miniature_synthia.synthia(data)
    elif run.spec.benchmark.name == "reid":
        miniature.market(data)
        miniature.grid(data)
    run = replace(run, evaluations=run.evaluations[:2])
    return run, WorkerConfig(data, Cache(scratch / "cache"), "cuda", compile="off")


def check_run(case, scratch, sizes_only=False):
    """It trains, saves and scores. No step waits, and scoring waits once for each set of images."""
    from tests.gpu.counting import counted  # here, since check.py takes its cases from this file under any torch

    run, worker = planned(case, scratch)
    run = replace(run, keep_weights=not sizes_only)
    with mock.patch.multiple(batches, _TEST_BATCH=4, _MASKED_TEST_BATCH=2):
        found = counted(run, worker, sizes_only)
    assert found.steps
    assert all(step.operators for step in found.steps)
    waits = [dict(step.waits) for step in found.steps if step.waits]
    assert len(waits) <= MAY_WAIT.get(run.spec.method.name, 0), f"its steps wait at {waits}"
    scoring = found.scoring.waits
    assert 0 < scoring.total() <= found.sets, f"scoring {found.sets} sets waits at {dict(scoring)}"
    return found.readouts


def check_planted_faults(scratch):
    """The pretend GPU refuses what a real one does, and sees each kind of wait."""
    from tests.gpu.pretend import pretend_gpu

    with pretend_gpu() as card:
        x = torch.rand(2, 3, 4, 4, device="cuda")
        row, large = x[0, 0, 0], torch.zeros(2**15)
        faults = [
            ("same device", lambda: x + torch.ones(4)),
            ("device type for generator", lambda: torch.rand(2, device="cuda", generator=torch.Generator())),
            ("to numpy", x.numpy),
            ("indexed tensor", lambda: torch.ones(4)[row.argsort()]),
            ("view", lambda: x.contiguous(memory_format=torch.channels_last).view(2, -1)),
            ("unsafe to autocast", torch.autocast("cuda")(lambda: torch.nn.functional.binary_cross_entropy(x, x))),
        ]
        for message, fault in faults:
            with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
                fault()
        waiting = [
            x.cpu,
            lambda: row[0].item(),
            lambda: x[x > 0],
            lambda: x[[0, 1]],
            lambda: torch.tensor([1, 2], device="cuda"),
            lambda: large.to("cuda", non_blocking=True),
        ]
        for number, wait in enumerate(waiting, 1):
            wait()
            assert card.waits.total() == number, card.waits
        large.pin_memory().to("cuda", non_blocking=True)
        early = x.to("cpu", non_blocking=True)
        assert card.waits.total() == len(waiting)
        assert early.min() > 1, "a download was there before anybody waited for it"
        assert x.cpu().equal(early)


CHECKS = {"faults": check_planted_faults}


def registered_readouts():
    modules = pkgutil.iter_modules(readouts.__path__, f"{readouts.__name__}.")
    members = [each for module in modules for each in vars(importlib.import_module(module.name)).values()]
    return {cls for cls in members if isinstance(cls, type) and issubclass(cls, Readout) and not cls.__subclasses__()}


def cases():
    """The kind, the name and the changes to TINY of each."""
    yield from (("method", name, {"method": name}) for name in sorted(METHODS.classes))
    yield from (("perturbation", name, {"feature": name, "steps": 2}) for name in sorted(PERTURBATIONS.classes))
    yield from (("other", name, case) for name, case in OTHERS.items())
    yield from (("backbone", name, backbone_case(name)) for name in sorted(BACKBONES.classes))


def checks():
    yield from CHECKS.items()
    yield from ((name, partial(check_run, case, sizes_only=kind == "backbone")) for kind, name, case in cases())


def main(names):
    chosen = [(name, check) for name, check in checks() if name in names or not names]
    problems = [f"nothing is called {name}" for name in set(names) - dict(chosen).keys()]
    seen = set()
    with tempfile.TemporaryDirectory() as scratch:
        for name, check in chosen:
            start = time.process_time()
            try:
                seen |= check(Path(scratch)) or set()
            except Exception as error:
                said = isinstance(error, AssertionError) and str(error)
                problems.append(f"{name}: {said or traceback.format_exc()}")
            print(f"{name}: {time.process_time() - start:.1f} s", file=sys.stderr)
    if not names:
        problems += [f"no case of OTHERS asks for the readout {cls.__name__}" for cls in registered_readouts() - seen]
    print(*problems, sep="\n")
    return bool(problems)


if __name__ == "__main__":
    torch.set_num_threads(1)
    sys.exit(main(sys.argv[1:]))
