"""`make gpu-check`: every registered part on a real card, and then the step benchmark. Needs no Ray, MLflow or network.

A name is that of a case in cases.py, or `uploads`, `compiled`, `graphs` or `speed`. Without names, all are checked.
"""

import argparse
import math
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import safetensors.torch
import torch
from PIL import Image

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.resources import this_machine
from sdgbench.orchestrator.launch.machine_checks import card_findings
from sdgbench.orchestrator.methods.common.compiling import GRAPHS_ON_THREADS
from sdgbench.orchestrator.methods.common.download import Download
from sdgbench.orchestrator.methods.cperb import CPerb
from sdgbench.orchestrator.registry.catalog import METHODS
from sdgbench.orchestrator.registry.settings import weights_setting
from sdgbench.orchestrator.training.device import Device, can_compile, hardware
from sdgbench.orchestrator.training.events import Finished, Restarted, Resumed, Saved, Uncompiled
from sdgbench.orchestrator.training.inputs import worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from sdgbench.orchestrator.training.trainer import assemble
from tests import miniature
from tests.gpu.cases import cases, planned
from tests.speed.steps import step_seconds

# Of the largest logit. A card's convolutions round to 10 bits even in float32.
TOLERANCE = 0.02
LOSS_TOLERANCE = 0.05  # a compiled pass rounds to bf16 in fewer places
SPEED = {
    "cuda": {"scale": "paper", "image_size": 224, "batch_size": 128, "turn": 11, "rounds": 5},
    "cpu": {"scale": "small", "image_size": 64, "batch_size": 32, "turn": 1, "rounds": 1},
}


class SkippedError(Exception):
    """This machine lacks something optional."""


def finished(events):
    *_, last = events
    assert isinstance(last, Finished), f"it ended with {last}"
    assert math.isfinite(last.metrics["loss/total"])
    assert all(tensor.isfinite().all() for tensor in safetensors.torch.load(last.weights).values())
    return last


def check_part(kind, case, scratch, device):
    run, worker = planned(case, scratch)
    worker = replace(worker, device=device)
    try:
        METHODS[run.spec.method.name].check_installed(run.spec.method.settings)
    except InputError as error:
        raise SkippedError(error) from None
    last = finished(train(run, worker))
    if kind == "method":
        move_checkpoint(run, worker, scratch / f"{run.spec.id}.pt", last.step)
        return f"{last.step} steps, and again with its checkpoint moved to the CPU and back"
    if kind == "backbone":
        ours, cpus = (logits(run, worker, each, last.weights) for each in (device, "cpu"))
        gap = float((ours - cpus).abs().max() / cpus.abs().max())
        assert gap <= TOLERANCE, f"its logits differ from the CPU's by {gap:.1%} of the largest"
        return f"{last.step} steps, and its logits are within {gap:.2%} of the CPU's"
    return f"{last.step} steps"


def move_checkpoint(run, worker, file, steps):
    """The CPU takes the last step but one, when a method has made most of its own state."""
    for device, first, last in [(worker.device, 0, steps - 2), ("cpu", steps - 2, steps - 1)]:
        events = []
        for event in train(run, replace(worker, device=device, checkpoint_seconds=0), checkpoint_file=file):
            events.append(event)
            if event == Saved(last):
                break
        require_resumed(events, first)
    events = list(train(run, worker, checkpoint_file=file))
    require_resumed(events, steps - 1)
    finished(events)


def require_resumed(events, step):
    starts = [event for event in events if isinstance(event, Resumed | Restarted)]
    assert [getattr(each, "step", None) for each in starts] == [step] * bool(step), f"for step {step}, it said {starts}"


def logits(run, worker, name, weights):
    device = Device.for_run(name, run.spec)
    parts = assemble(run.spec, worker_dataset(run.spec, worker), worker, device, weights)
    side = run.spec.recipe.settings["image_size"]
    images = torch.rand(2, 3, side, side, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        return parts.method.model.eval()(device.lay_out(device.receive(images))).float().cpu()


def check_uploads(scratch, device):
    """Large batches travel on a stream of their own. With the card far behind, a race shows as wrong bytes."""
    place, count, side = Device.named(device), 32, 4096 if device == "cuda" else 8
    work, read = torch.ones(side, side, device=device), []
    for number in range(count):
        received = place.receive(place.staged(torch.full((2**24,), number, dtype=torch.uint8)))
        at_once = received.aminmax()
        for _ in range(4):
            work @ work
        read.append(Download(torch.stack([*at_once, *received.aminmax()])))
    found = [set(each.result().tolist()) for each in read]
    assert found == [{number} for number in range(count)], f"the batches 0 to {count - 1} held {found}"
    return f"{count} batches arrive whole while the card is busy"


def check_compiled(choice, scratch, device):
    if choice == "graphs" and device != "cuda":
        raise SkippedError("CUDA graphs need a GPU")
    if choice == "graphs" and torch.__version__ < GRAPHS_ON_THREADS:
        raise SkippedError(f"CUDA graphs on Ray's workers need torch {GRAPHS_ON_THREADS}")
    if not can_compile(device):
        raise SkippedError("this machine cannot compile. `sdgbench doctor` says why")
    counts = torch._dynamo.utils.counters["inductor"]
    skips = counts["cudagraph_skips"]
    # As on a worker, whose trials each have a new thread. The second compiles anew, and the third finds its passes.
    for method in ("cperb", "erm", "cperb"):
        run, worker = planned({"method": method}, scratch)
        expected = finished(train(run, replace(worker, device=device))).metrics["loss/total"]
        with ThreadPoolExecutor(1) as thread:
            events = thread.submit(list, train(run, replace(worker, device=device, compile=choice))).result()
        problems = [event.reason for event in events if isinstance(event, Uncompiled)]
        assert not problems, f"{method} was not compiled, since {problems[0]}"
        loss = finished(events).metrics["loss/total"]
        assert math.isclose(loss, expected, rel_tol=LOSS_TOLERANCE), f"its loss is {loss}, and {expected} uncompiled"
    assert counts["cudagraph_skips"] == skips, "torch left out its CUDA graphs"
    return f"CPerb, ERM and CPerb again, to a loss of {loss:.4f} ({expected:.4f} uncompiled)"


def check_speed(scratch, device):
    """CPerb as the plain script trains it, from random weights, since their values cost nothing."""
    setup, cores = SPEED[device], this_machine().cpus
    data = Path(os.environ.get("SDGBENCH_DATA", "")).resolve()
    if not (is_real := all((data / "pacs" / part).is_dir() for part in ("images", "splits"))):
        data = made_up_pacs(scratch / "made-up", setup["turn"] * setup["batch_size"])
    torch.save(ResNet18(7, IMAGENET, weights=None).net.state_dict(), start := scratch / "start.pt")
    in_place_of_the_hubs = {weights_setting(ResNet18).default: start}
    worker = WorkerConfig(data, Cache(scratch / "cache", workers=cores), device, weight_files=in_place_of_the_hubs)
    job = setup | {"root": str(data / "pacs"), "weights": str(start), "device": device, "source": "photo"}
    job |= {"routes": ["O", "F", "I", "IF"], "lambda": 5, "position": CPerb.default_position(ResNet18), "steps": 1000}
    job |= {"workers": min(cores, 16) * (device == "cuda")}
    compiles = device == "cuda" and can_compile(device)
    with torch.compiler.set_stance("default" if compiles else "force_eager"):
        worker = replace(worker, compile="on" if compiles else "off")
        seconds = step_seconds(job, worker, setup["scale"], setup["turn"], setup["rounds"])
    times = ", ".join(f"{name} {1000 * median(each):.1f} ms" for name, each in seconds.items())
    conditions = f"{setup['image_size']} px, batch {setup['batch_size']}, {'real' if is_real else 'made-up'} PACS"
    return f"a CPerb step takes: {times} ({conditions}, {'' if compiles else 'not '}compiled, medians)"


def made_up_pacs(data, count):
    """With this many training photos, as JPEG files of PACS's size."""
    miniature.pacs(data)
    generator, lines = np.random.default_rng(0), []
    for number in range(count):
        label = number % len(miniature.PACS_CLASSES)
        path = f"photo/{miniature.PACS_CLASSES[label]}/{number}.jpg"
        blotches = Image.fromarray(generator.integers(256, size=(32, 32, 3), dtype=np.uint8))
        blotches.resize((227, 227)).save(data / "pacs/images" / path)
        lines.append(f"{path} {label + 1}\n")
    (data / "pacs/splits/photo_train_kfold.txt").write_text("".join(lines))
    return data


def checks():
    yield from ((kind, name, partial(check_part, kind, case)) for kind, name, case in cases())
    yield "other", "uploads", check_uploads
    yield "other", "compiled", partial(check_compiled, "on")
    yield "other", "speed", check_speed
    yield "other", "graphs", partial(check_compiled, "graphs")


def has_working_card():
    findings = list(card_findings())
    for finding in findings:
        print(f"{finding.verdict:<7} {finding.subject}: {finding.text} {finding.cure}".rstrip(), flush=True)
    return torch.cuda.is_available() and not any(finding.verdict == "problem" for finding in findings)


def run_checks(chosen, device):
    """One failure does not stop the others. Returns the names of those that failed."""
    failed, skipped, started = [], [], time.monotonic()
    with tempfile.TemporaryDirectory(prefix="sdgbench-") as scratch:
        for kind, name, check in chosen:
            began = time.monotonic()
            try:
                verdict, text = "ok", check(Path(scratch), device)
            except SkippedError as reason:
                verdict, text = "skipped", reason
                skipped.append(name)
            except Exception:
                verdict, text = "FAILED", f"\n{traceback.format_exc()}"
                failed.append(name)
            print(f"{verdict:<7} {kind} {name} ({time.monotonic() - began:.1f} s): {text}", flush=True)
    counts = f"{len(chosen) - len(failed) - len(skipped)} passed, {len(skipped)} skipped, {len(failed)} failed"
    processor = hardware(device, 1)["hardware.processor"]
    print(f"{counts} in {time.monotonic() - started:.0f} s, on {processor} with torch {torch.__version__}.")
    if failed:
        # An illegal access on a card spoils the process for every later check.
        print(f'To try the first alone: make gpu-check PARTS="{failed[0]}"')
    return failed


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.gpu.check", description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", choices=list(SPEED), default="cuda", help="cpu only tries the check itself")
    given = parser.parse_args(arguments)
    chosen = [check for check in checks() if check[1] in given.names or not given.names]
    if unknown := set(given.names) - {name for _, name, _ in chosen}:
        parser.error(f"nothing is called {', '.join(sorted(unknown))}")
    if given.device == "cuda" and not has_working_card():
        print("There is no working card, so nothing was checked.")
        return 1
    return int(bool(run_checks(chosen, given.device)))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
