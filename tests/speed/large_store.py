"""Commands on a large store and on a finished sweep, beside an earlier commit: python -m tests.speed.large_store

Each figure is seconds of CPU, with the command's start-up. The finished sweep needs PACS in SDGBENCH_DATA.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from tests.golden.record import ROOT

RELEASED = "1c33262"
# 2,000 rows of 10 seeds.
GRID = f"""
benchmark: demo
method: cperb
scale: smoke
seeds: 10
grid:
  split: [p2-lr-equal, p2-ud-equal, p2-lr-random, p2-ud-random]
  lambda: [0.1, 0.5, 1, 5, 10]
  lr: {[number / 1000 for number in range(1, 101)]}
"""
MULTIPLY = """
from pathlib import Path
from orchestrator.planning.plan import make_plan
from orchestrator.tracking.store import Store
from tests.speed.scale import multiply
multiply(Store(Path("large")), make_plan(["grid.yaml"]))
"""
ONE_RUN = ["--seeds", "1", "--only", "split=p2-lr-equal", "--only", "lambda=1", "--only", "lr=0.001"]
SWEEP = ["table-01", "--only", "row=ERM,CPerb,DSU", "--scale", "smoke", "--seeds", "1"]


def cpu_seconds(code, folder, *arguments):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    environment = os.environ | {"PYTHONPATH": str(code), "SDGBENCH_CACHE": str(folder / f"cache-{code.name}")}
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def command(code, folder, *arguments):
    package = "sdgbench.orchestrator" if code == ROOT else "orchestrator"
    return cpu_seconds(code, folder, "-c", f"from {package}.cli.app import main; main()", *arguments)


def prepare(folder):
    """The earlier commit writes both stores. Returns its checkout."""
    released = folder / "released"
    if not (folder / "finished-now").exists():
        released.mkdir(parents=True)
        archive = subprocess.run(["git", "archive", RELEASED], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
        (folder / "grid.yaml").write_text(GRID)
        command(released, folder, "run", "grid.yaml", *ONE_RUN, "--store", "large")
        cpu_seconds(released, folder, "-c", MULTIPLY)
        command(released, folder, "run", *SWEEP, "--store", "finished-then")
        shutil.copytree(folder / "finished-then", folder / "finished-now")
        command(ROOT, folder, "run", *SWEEP, "--store", "finished-now")
    return released


def measure(folder, cases, repeats):
    released = prepare(folder)
    for case in cases:
        times = {"then": [], "now": []}
        for _ in range(repeats):
            for when, code in (("then", released), ("now", ROOT)):
                arguments = {
                    "status": ["status", "--store", "large"],
                    "plan": ["plan", "grid.yaml", "--store", "large"],
                    "report": ["report", "grid.yaml", "--store", "large", "--out", when],
                    "repeat": ["run", *SWEEP, "--store", f"finished-{when}"],
                }
                times[when].append(command(code, folder, *arguments[case]))
        then, now = median(times["then"]), median(times["now"])
        print(f"{case}: {then:.1f} s at {RELEASED}, {now:.1f} s now, {then / now:.1f} times as fast", flush=True)
        if case == "report":
            rows = [[line for line in (folder / w / "grid.md").read_text().splitlines() if "±" in line] for w in times]
            assert len(rows[1]) >= 2000
            assert rows[0][:2000] == rows[1][:2000]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["status", "plan", "report", "repeat"])
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="A folder in which the stores stay, for the next call.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure((options.keep or Path(scratch)).resolve(), options.cases, options.repeats)
