"""Whole commands beside the last release's, and beside importing torch: python -m tests.speed.commands"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.records import read_records

ROOT = Path(__file__).parents[2]
RELEASED = "20d45ad"
SDGBENCH = ["-m", "sdgbench"]


def seconds(folder, *words, code=ROOT, **variables):
    """Of a new Python, by the clock. It keeps bytecode, as an installed package has it."""
    unset = ("OMP_NUM_THREADS", "PYTHONDONTWRITEBYTECODE", "SDGBENCH_STORE")
    environment = {name: value for name, value in os.environ.items() if name not in unset} | variables
    environment |= {"PYTHONPATH": str(code), "SDGBENCH_CACHE": str(folder / f"cache-{code.name}")}
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *words], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start


def in_turns(sides, rounds):
    """Each side's seconds, round by round."""
    taken = [[side() for side in sides.values()] for _ in range(rounds)]
    return dict(zip(sides, zip(*taken, strict=True), strict=True))


def ratio_of(title, taken):
    """How many times as fast the first side is as the second."""
    found = median(other / ours for ours, other in zip(*taken.values(), strict=True))
    times = "; ".join(f"{name} {median(each):.2f} s" for name, each in taken.items())
    print(f"{title}: {found:.2f}\n  {len(next(iter(taken.values())))} rounds: {times}", flush=True)
    return round(found, 3)


def checkout(commit, folder):
    folder.mkdir(parents=True)
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def ratios(folder, rounds=5):
    """Each version launches `demo` into a store of its own. Every report is the first after that launch."""
    codes = {"ours": ROOT, RELEASED: folder / RELEASED}
    if not codes[RELEASED].exists():
        checkout(RELEASED, codes[RELEASED])
        for name, code in codes.items():
            # Not at smoke scale, whose report leaves out the statistics.
            launch = ["run", "demo", "--set", "steps=5", "--executor", "local", "--cpus-per-trial", "1"]
            seconds(folder, *SDGBENCH, *launch, "--store", f"launched-{name}", code=code)
    run = next(iter(read_records(Store(folder / "launched-ours"))))

    def command(name, *words):
        shutil.rmtree(folder / "store", ignore_errors=True)
        shutil.copytree(folder / f"launched-{name}", folder / "store")
        return seconds(folder, *SDGBENCH, *words, "--store", "store", code=codes[name])

    def compared(key, words, other):
        theirs = partial(command, other, *words) if other in codes else partial(seconds, folder, "-c", other)
        sides = {"ours": partial(command, "ours", *words), other: theirs}
        in_turns(sides, 1)  # writes the bytecode
        return {key: ratio_of(key, in_turns(sides, rounds))}

    return (
        compared("status_vs_import_torch", ["status"], "import torch")
        | compared("logs_vs_import_torch", ["logs", run], "import torch")
        | compared("report_vs_released", ["report", "demo"], RELEASED)
        | compared("plan_vs_released", ["plan", "domainbed-pacs"], RELEASED)
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        ratios(Path(scratch))
