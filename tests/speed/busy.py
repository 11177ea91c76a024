"""The default threads beside a busy core, and on free cores: python -m tests.speed.busy"""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.speed.commands import SDGBENCH, in_turns, ratio_of, seconds

SMOKE = ["demo", "--scale", "smoke", "--seeds", "1", "--only", "row=ERM,CPerb"]
# ResNet-18 at PACS's small scale, so that the steps take longer than the start.
LONGER = """
benchmark: pacs
source: photo
method: erm
scale: small
seeds: 1
weights: none
steps: 20
eval_images: 64
keep_weights: true
"""
SCRIPT = """
import torch, sdgbench
plan = sdgbench.plan("demo", scale="smoke", seeds=1, only={"row": ["ERM", "CPerb"]})
sdgbench.run(plan, executor="local", store="%s")
"""
ALWAYS_SPINNING = """
from sdgbench.orchestrator.training import threads
threads._TOLERATED = float("inf")
from sdgbench.orchestrator.cli.app import main
main()
"""


@contextmanager
def busy_core():
    """In a session of its own, like another user's process. Linux shares the cores out by session."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True) as process:
        try:
            yield
        finally:
            process.kill()


def _new(folder):
    return str(Path(tempfile.mkdtemp(dir=folder), "runs"))


def _model(folder, data):
    """A file for `score` and `predict`."""
    (folder / "longer.yaml").write_text(LONGER)
    if not (folder / "model.safetensors").exists():
        seconds(folder, *SDGBENCH, "run", "longer.yaml", "--data", data, "--executor", "local")
        seconds(folder, *SDGBENCH, "export", "longer.yaml", "--out", "model.safetensors")
    return "model.safetensors"


def busy_ratios(folder, data, rounds=1):
    """For each way in, one thread's seconds over those of the default threads, both beside a busy core."""
    model, on_pacs = _model(folder, data), ["--benchmark", "pacs", "--data", data, "--set", "eval_images=512"]
    ways = {
        "run": lambda: [*SDGBENCH, "run", *SMOKE, "--executor", "local", "--store", _new(folder)],
        "train": lambda: [*SDGBENCH, "train", "longer.yaml", "--data", data, "--out", _new(folder)],
        "score": lambda: [*SDGBENCH, "score", model, *on_pacs],
        "predict": lambda: [*SDGBENCH, "predict", model, data / "pacs/images/photo", "--out", "labels.csv", "--yes"],
        "python": lambda: ["-c", SCRIPT % _new(folder)],
    }
    seconds(folder, *ways["score"]())  # fills the cache
    found = {}
    with busy_core():
        for name, words in ways.items():
            sides = {
                "ours": lambda words=words: seconds(folder, *words()),
                "one thread": lambda words=words: seconds(folder, *words(), OMP_NUM_THREADS="1"),
            }
            found[name] = ratio_of(f"busy {name}", in_turns(sides, rounds))
    return found


def quiet_ratio(folder, data, rounds=3):
    """The seconds of threads that always spin over ours, on free cores."""
    _model(folder, data)
    train = ["train", "longer.yaml", "--data", data, "--set", "steps=40", "--out"]
    sides = {
        "ours": lambda: seconds(folder, *SDGBENCH, *train, _new(folder)),
        "spinning": lambda: seconds(folder, "-c", ALWAYS_SPINNING, *train, _new(folder)),
    }
    return ratio_of("quiet train", in_turns(sides, rounds))


def ratios(folder, data):
    return {
        "worst_busy_vs_one_thread": min(busy_ratios(folder, data).values()),
        "quiet_vs_spinning": quiet_ratio(folder, data),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(ratios(Path(scratch), Path(os.environ["SDGBENCH_DATA"])))
