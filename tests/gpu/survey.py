"""Every registered part on the pretend GPU: `python -m tests.gpu.survey [NAME...]` prints what is wrong, and fails.

A name is that of a case in cases.py, or a key of `CHECKS`.
"""

import math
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

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.methods import ada, advst
from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.methods.common.ascent import GROUP
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.training import batches, device
from sdgbench.orchestrator.training.events import Resumed
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.perturbations.image.learnable import OPERATIONS
from tests.gpu.cases import TINY, cases, planned
from tests.gpu.counting import counted
from tests.gpu.pretend import pretend_gpu
from tests.speed.operators import paper_steps
from tests.training.test_readout_guards import Meddling, Viewing, Wrong, adapter, average

# How many of a run's steps may wait. Each of M-ADA's two phases fits a new auto-encoder, and reads back what it made.
# SWAD reads a validation loss after the first step, and after each of its segments.
MAY_WAIT = {"m-ada": 2, "between-phases": 2, "swad": 1}
# T3A's memory has a size that depends on the predictions, and edge maps are made on the CPU.
WAITS_EACH_TEST_BATCH = {"t3a", "edge-maps"}


def check_run(name, case, scratch, sizes_only=False):
    """It trains, saves and scores. No step waits, and scoring waits once for each set of images."""
    run, worker = planned(case, scratch)
    run = replace(run, keep_weights=not sizes_only)
    with mock.patch.multiple(batches, _TEST_BATCH=4, _MASKED_TEST_BATCH=2):
        found = counted(run, worker, sizes_only)
    assert found.steps
    assert all(step.operators for step in found.steps)
    waits = [dict(step.waits) for step in found.steps if step.waits]
    assert len(waits) <= MAY_WAIT.get(name, 0), f"its steps wait at {waits}"
    scoring = found.scoring.waits
    most = found.sets * (1 + 2 * (name in WAITS_EACH_TEST_BATCH))
    assert 0 < scoring.total() <= most, f"scoring {found.sets} sets waits at {dict(scoring)}"


def check_planted_faults(scratch):
    """The pretend GPU refuses what a real one does, and sees each kind of wait."""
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


def check_operator_counts(scratch):
    limits = [("cperb", {"strong_view": "colour"}, 900), ("cperb", {}, 1200), ("augmix", {}, 1500), ("coral", {}, 600)]
    for method, settings, most in limits:
        for step in paper_steps(method, Cache(scratch / "cache"), 4, **settings):
            assert step.operators.total() < most, f"{method} takes {step.operators.total()} operators a step"
            assert not step.waits, f"at the paper's size, {method} waits at {dict(step.waits)}"


def check_images_that_are_not_held(scratch):
    """Large batches come from the cache's file or from a stream, and are the same as those held on the card."""
    run = make_plan(TINY | {"method": "erm", "image_size": 48, "batch_size": 16}, scale="smoke", seeds=1).runs[0]
    run, losses = replace(run, evaluations=[]), set()
    for share, limit in [(0.15, math.inf), (0, math.inf), (0, 0)]:
        with mock.patch.multiple(device, _IMAGES_SHARE=share, _LARGE_UPLOAD=2**16, _HELD_SLICE=2**16):
            found = counted(run, WorkerConfig(None, Cache(scratch / "cache", limit), "cuda", compile="off"))
        assert not any(step.waits for step in found.steps), f"its steps wait at {[s.waits for s in found.steps]}"
        losses.add(found.events[-1].metrics["loss/total"])
    assert len(losses) == 1, f"the losses differ: {losses}"


def check_ascent(scratch):
    """ADA's ascent has one shape, in bf16. A checkpoint may leave out its images, which are then made again."""
    run = make_plan(TINY | {"method": "ada", "steps": 6}, scale="smoke", seeds=1).runs[0]
    run, file = replace(run, evaluations=[]), scratch / "ada.pt"
    worker = WorkerConfig(None, Cache(scratch / "cache"), "cuda", checkpoint_seconds=0, compile="off")
    with mock.patch.object(ada, "_MOST_SAVED", 0):
        whole = counted(run, worker, checkpoint_file=file)
    kinds = {(shape[0], dtype) for step in whole.steps for shape, _, dtype in step.convolutions}
    assert kinds == {(TINY["batch_size"], torch.bfloat16), (GROUP, torch.bfloat16)}, f"it convolves {kinds}"
    assert not len(torch.load(file)["method"]["_extra_state"]["rows"]), "the checkpoint has the images"
    resumed = counted(run, worker, checkpoint_file=file)
    assert Resumed(5, ["bf16"]) in resumed.events, "it did not resume"
    assert resumed.events[-1].metrics["loss/total"] == pytest.approx(whole.events[-1].metrics["loss/total"], rel=1e-3)


def check_settled_ascent(scratch):
    """AdvST's ascent ends once the GPU has said that it settled, with the same images and without a wait."""
    method = advst.AdvST(Setup(ConvNet(3, IMAGENET), torch.nn.Identity(), True, image_shape=(32, 32)), inner_steps=8)
    found = {}
    with pretend_gpu() as card, mock.patch.object(advst, "draw_chain", return_value=[OPERATIONS["contrast"]]):
        network, labels = method.model.to("cuda").eval(), torch.zeros(2, dtype=torch.long, device="cuda")
        for answers in ("never", "a pass later"):
            torch.manual_seed(0)
            images, before = torch.rand(2, 3, 32, 32, device="cuda"), (card.operators.total(), card.waits.total())
            altered = method.altered(network, images, labels)
            assert card.waits.total() == before[1], f"it waits at {dict(card.waits)}"
            found[answers] = card.operators.total() - before[0], altered.cpu()
            network.classifier.register_forward_hook(lambda *_: card.catch_up())
    assert found["a pass later"][0] < 0.75 * found["never"][0], "it does not end early"
    assert found["a pass later"][1].equal(found["never"][1])


def check_plugins(scratch):
    """A user's method, average and adapter may `view` what they are given."""
    plugins.load_all([Viewing, Meddling, Wrong])
    readouts = average("meddling", how="view") | adapter("view")
    for case in ({"method": "viewing"}, {"method": "erm"} | readouts):
        last = counted(*planned(case | {"steps": 2}, scratch)).events[-1]
        assert not last.error, last.traceback
        assert math.isfinite(last.metrics["loss/total"])


CHECKS = {
    "plugins": check_plugins,
    "faults": check_planted_faults,
    "operators": check_operator_counts,
    "uploads": check_images_that_are_not_held,
    "ascent": check_ascent,
    "settled": check_settled_ascent,
}


def checks():
    yield from CHECKS.items()
    for kind, name, case in cases():
        yield name, partial(check_run, name, case, sizes_only=kind == "backbone")


def main(names):
    chosen = [(name, check) for name, check in checks() if name in names or not names]
    problems = [f"nothing is called {name}" for name in set(names) - dict(chosen).keys()]
    with tempfile.TemporaryDirectory() as scratch:
        for name, check in chosen:
            start = time.process_time()
            try:
                check(Path(scratch))
            except Exception as error:
                said = isinstance(error, AssertionError) and str(error)
                problems.append(f"{name}: {said or traceback.format_exc()}")
            print(f"{name}: {time.process_time() - start:.1f} s", file=sys.stderr)
    print(*problems, sep="\n")
    return bool(problems)


if __name__ == "__main__":
    torch.set_num_threads(1)
    sys.exit(main(sys.argv[1:]))
