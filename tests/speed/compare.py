"""`make speed`: ours beside the plain loop and the bare network, on the PACS in SDGBENCH_DATA."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.execution.resources import this_machine
from sdgbench.orchestrator.methods.cperb import CPerb
from sdgbench.orchestrator.registry.catalog import METHODS
from sdgbench.orchestrator.training.device import can_compile, hardware
from sdgbench.orchestrator.training.job import WorkerConfig
from tests.speed import busy, commands, launches, loading
from tests.speed.shares import kernel_shares
from tests.speed.steps import erm_seconds, mixpatch_seconds, step_seconds

# RSC's recipe scores 8,492 images after each epoch of 11 steps of 128. On a CPU, the tables take one such epoch
# with an eighth of the batch and an eighth of the scored images.
TABLES = {
    "cpu": {"steps": 11, "batch_size": 16, "evaluations": 1, "eval_images": 297},
    "cuda": {"steps": 33, "batch_size": 128, "evaluations": 3, "eval_images": None},
}
SETUPS = {
    "cpu": {"scale": "small", "image_size": 64, "batch_size": 32, "turn": 3},
    "cuda": {"scale": "paper", "image_size": 224, "batch_size": 128, "turn": 22},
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


class Bench(NamedTuple):
    job: dict  # as the plain script takes it
    worker: WorkerConfig
    setup: dict
    cores: int
    scratch: Path

    @property
    def batch(self):
        return f"{self.job['image_size']} px, batch {self.job['batch_size']}"

    def cperb_seconds(self, position):
        return step_seconds(self.job | {"position": position}, self.worker, self.setup["scale"], self.setup["turn"], 9)


def layer1(bench):
    seconds = bench.cperb_seconds("layer1")
    return ratio("vs_plain_layer1", seconds, "plain", bench.batch) | ratio(
        "share_of_bare", seconds, "bare", bench.batch
    )


def layer2(bench):
    return ratio("vs_plain_layer2", bench.cperb_seconds("layer2"), "plain", bench.batch)


def layer3(bench):
    return ratio("vs_plain_layer3", bench.cperb_seconds("layer3"), "plain", bench.batch)


def mixpatch(bench):
    return ratio("mixpatch_vs_literal", mixpatch_seconds(bench.job, 30, 15), "literal", bench.batch)


def erm(bench):
    seconds = erm_seconds(bench.job, bench.worker, bench.setup["scale"], 22 if bench.job["device"] == "cuda" else 1, 7)
    return ratio("erm_224_vs_plain", seconds, "plain", "224 px, batch 32")


def stream(bench):
    seconds = loading.epoch_seconds(Path(bench.job["root"]), bench.scratch, bench.cores, 5)
    return ratio("stream_vs_dataloader", seconds, "DataLoader", f"{loading.IMAGES:,} images")


def methods(bench):
    shares = kernel_shares(sorted(METHODS.classes), bench.worker, bench.cores)
    shares = {name: round(shares[name], 3) for name in sorted(shares, key=shares.get)}
    listed, worst = ", ".join(f"{name} {share:.2f}" for name, share in shares.items()), min(shares.values())
    print(f"worst_method_share: {worst:.2f}\n  median {median(shares.values()):.2f}: {listed}", flush=True)
    return {"worst_method_share": worst, "method_shares": shares}


def tables(bench):
    from tests.speed.tables import scored_images, table_times  # it needs Ray and MLflow

    job = bench.job | TABLES[bench.job["device"]]
    scored = job["evaluations"] * scored_images(job)
    conditions = f"{job['image_size']} px, {job['steps']} steps of {job['batch_size']} and {scored:,} scored images"
    times = table_times(job, bench.setup["scale"], bench.cores, 3)
    seconds = {name: [each.seconds for each in rounds] for name, rounds in times.items()}
    found = ratio("tables_vs_plain", seconds, "plain", conditions, (1, "s"))
    if job["device"] == "cpu":  # a GPU's runs overlap in a way that their own clocks do not tell
        working = {name: [each.working for each in rounds] for name, rounds in times.items()}
        found |= ratio("tables_work_vs_plain", working, "plain", "steps and scoring alone", (1, "s"))
        for name, rounds in times.items():
            shares = [1 - each.working / each.seconds for each in rounds]
            print(f"  {name}: {spread(shares, 100, 0)}% is start-up, set-up and saving")
    return found


def quick(bench):
    return commands.ratios(bench.scratch)


def sizes(bench):
    from tests.speed import tenfold  # it needs MLflow

    return tenfold.ratios(bench.scratch / "tenfold")


def crowded(bench):
    return busy.ratios(bench.scratch, Path(bench.job["data"]))


def fixed(bench):
    return launches.fixed(bench.scratch)


def replay(bench):
    return launches.replay(bench.scratch)


CASES = {
    case.__name__: case
    for case in (layer1, layer2, layer3, mixpatch, erm, stream, methods, tables, quick, sizes, crowded, fixed, replay)
}


def measure(data, scratch, cases=tuple(CASES)):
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
        "position": CPerb.default_position(ResNet18),
        "steps": 1000,
        # On a CPU, loading in other processes was measured to be no faster.
        "threads": machine.cpus,
        "workers": min(machine.cpus, 16) if machine.gpus else 0,
    }
    compiling = "on" if device == "cuda" and can_compile(device) else "off"  # as in a long run
    worker = WorkerConfig(data, Cache(scratch / "cache", workers=machine.cpus), device, compile=compiling)
    print(f"{hardware(device, machine.cpus)['hardware.processor']}, {machine.cpus} cores. Medians (least to most).")

    bench = Bench(job, worker, setup, machine.cpus, scratch)
    return {key: value for name in cases for key, value in CASES[name](bench).items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"some of {', '.join(CASES)}; by default all")
    names = parser.parse_args().cases or list(CASES)
    if unknown := set(names) - CASES.keys():
        parser.error(f"there is no case {min(unknown)}. Choose among {', '.join(CASES)}.")
    folder = Path(os.environ.get("SDGBENCH_DATA", "")).resolve()
    if not all((folder / "pacs" / part).is_dir() for part in ("images", "splits")):
        sys.exit("error: set SDGBENCH_DATA to a folder that holds pacs/images/ and pacs/splits/")
    with tempfile.TemporaryDirectory() as temporary:
        found = measure(folder, Path(temporary), names)
    file = Path(__file__).parents[2] / "speed.json"
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | found, indent=1) + "\n")
