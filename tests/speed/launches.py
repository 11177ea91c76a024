"""What a launch on GPUs would wait for, beside the last release: python -m tests.speed.launches

`fixed` is a PACS run's cost apart from its steps and scoring. `replay` is how fast the launching process stores runs
that arrive as 64 GPUs would send them. Both need PACS in SDGBENCH_DATA, and ResNet-18's pretrained weights.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
RELEASE = "20d45ad"
# The slower ones get fewer, so that each takes well under a minute.
RUNS = {"ours": 64, "release": 16, "plain": 4}


@contextmanager
def launching(side, scratch):
    """Yields a function that calls one of `stand_ins.py` with that side's code, all in one new folder."""
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder, code = Path(name), Path(name, "release") if side == "release" else ROOT
        if side == "release":
            code.mkdir()
            archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
            subprocess.run(["tar", "-x", "-C", code], input=archive, check=True)
        (importable := folder / "importable").mkdir()
        shutil.copy(Path(__file__).with_name("stand_ins.py"), importable)
        environment = os.environ | {"PYTHONPATH": f"{code}{os.pathsep}{importable}", "STAND_IN_FOLDER": name}

        def call(*arguments):
            line = [sys.executable, "-c", "from stand_ins import main; main()", *map(str, arguments)]
            done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return json.loads((folder / "found.json").read_text())

        yield call


def fixed(scratch, sides=("ours", "release")):
    seconds = {}
    for side in (side for side in sides if side != "plain"):
        with launching(side, scratch) as call:
            seconds[side] = call("fixed_cost")["seconds"]
        print(f"  a run's fixed cost, {side}: {seconds[side]:.2f} s", flush=True)
    return _ratios(seconds, {"fixed_cost_vs_release": ("release", "ours")})


def replay(scratch, sides=tuple(RUNS)):
    found = {}
    for side in (side for side in sides if side != "plain"):
        with launching(side, scratch) as call:
            found[side] = call("replay", RUNS[side])
            if side == "ours" and "plain" in sides:
                found["plain"] = call("plain_tune", RUNS["plain"])
    for side, each in found.items():
        cost = f"{each['seconds']:.2f} s a run, with {each['cpu_seconds']:.2f} s of CPU in the launching process"
        print(f"  {RUNS[side]} replayed runs, {side}: {cost}, which feeds {each['gpus']:.0f} GPUs", flush=True)
    keys = {"launch_vs_plain_tune": ("plain", "ours"), "launch_vs_release": ("release", "ours")}
    return _ratios({side: each["seconds"] for side, each in found.items()}, keys)


def _ratios(seconds, keys):
    found = {key: round(seconds[a] / seconds[b], 3) for key, (a, b) in keys.items() if {a, b} <= seconds.keys()}
    for key, value in found.items():
        print(f"{key}: {value:.2f}", flush=True)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["fixed", "replay"])
    parser.add_argument("--sides", nargs="+", choices=list(RUNS), default=list(RUNS), help="`plain` needs `ours`.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        {"fixed": fixed, "replay": replay}[options.case](Path(temporary), options.sides)
