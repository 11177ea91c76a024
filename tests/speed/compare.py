"""`make speed`: ours beside the plain loop and the bare network, on the PACS in SDGBENCH_DATA."""

import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import torch

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.execution.resources import this_machine
from sdgbench.orchestrator.training.device import hardware
from sdgbench.orchestrator.training.job import WorkerConfig
from tests.speed.steps import mixpatch_seconds, step_seconds
from tests.speed.tables import table_seconds

# On a CPU the tables take a smaller batch, so that three rounds fit in the half hour.
SETUPS = {
    "cpu": {"scale": "small", "image_size": 64, "batch_size": 32, "turn": 3, "tables": {"steps": 50, "batch_size": 16}},
    "cuda": {"scale": "paper", "image_size": 224, "batch_size": 128, "turn": 22, "tables": {"steps": 330}},
}


def spread(values, unit=1, digits=2):
    low, middle, high = (f"{pick(values) * unit:.{digits}f}" for pick in (min, median, max))
    return f"{middle} ({low} to {high})"


def ratio(key, seconds, other, conditions, unit=(1000, "ms")):
    """How many times faster ours is, round by round."""
    ratios = [theirs / ours for theirs, ours in zip(seconds[other], seconds["ours"], strict=True)]
    times = "; ".join(f"{name} {spread(seconds[name], unit[0], 1)} {unit[1]}" for name in ("ours", other))
    print(f"{key}: {spread(ratios)}\n  {conditions}, {len(ratios)} rounds: {times}", flush=True)
    return {key: round(median(ratios), 3)}


def measure(data, scratch):
    machine = this_machine()
    device = "cuda" if machine.gpus else "cpu"
    setup = SETUPS[device]
    torch.set_num_threads(machine.cpus)
    torch.save(ResNet18(7, IMAGENET).net.state_dict(), scratch / "start.pt")
    job = {name: setup[name] for name in ("image_size", "batch_size")} | {
        "data": str(data),
        "root": str(data / "pacs"),
        "weights": str(scratch / "start.pt"),
        "device": device,
        "source": "photo",
        "routes": ["O", "F", "I", "IF"],
        "lambda": 5,
        "position": "layer1",
        "steps": 1000,
        # On a CPU, loading in other processes was measured to be no faster.
        "threads": machine.cpus,
        "workers": min(machine.cpus, 16) if machine.gpus else 0,
        "eval_images": 200,
    }
    worker = WorkerConfig(data, Cache(scratch / "cache", workers=machine.cpus), device)
    print(f"{hardware(device, machine.cpus)['hardware.processor']}, {machine.cpus} cores. Medians (least to most).")

    conditions = f"{job['image_size']} px, batch {job['batch_size']}"
    first, third = (
        step_seconds(job | {"position": p}, worker, setup["scale"], setup["turn"], 9) for p in ("layer1", "layer3")
    )
    results = ratio("vs_plain_layer1", first, "plain", conditions) | ratio(
        "vs_plain_layer3", third, "plain", conditions
    )
    results |= ratio("share_of_bare", first, "bare", conditions)
    results |= ratio("mixpatch_vs_literal", mixpatch_seconds(job, 30, 15), "literal", conditions)
    job |= setup["tables"]
    conditions = f"{job['image_size']} px, {job['steps']} steps of {job['batch_size']}"
    return results | ratio(
        "tables_vs_plain", table_seconds(job, setup["scale"], machine.cpus, 3), "plain", conditions, (1, "s")
    )


if __name__ == "__main__":
    folder = Path(os.environ.get("SDGBENCH_DATA", "")).resolve()
    if not all((folder / "pacs" / part).is_dir() for part in ("images", "splits")):
        sys.exit("error: set SDGBENCH_DATA to a folder that holds pacs/images/ and pacs/splits/")
    with tempfile.TemporaryDirectory() as temporary:
        found = measure(folder, Path(temporary))
    (Path(__file__).parents[2] / "speed.json").write_text(json.dumps(found, indent=1) + "\n")
