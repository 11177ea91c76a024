"""The wall time of a part of Tables II, IV, V and XII: one launch, against one plain script for each cell."""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from tests.speed import plain
from tests.speed.steps import taking_turns
from tests.support import sdgbench

TABLES = ["table-02", "table-04", "table-05", "table-12"]
# Photo's cells of these rows: 7 cells from 6 runs, as the four tables have 32 rows from 27. The longest come first.
CELLS = {
    "O+I+IF+F+cons": {},
    "CPerb (DSU)": {"feature": "dsu"},
    "P4-equal": {"mixpatch": {"split": "p4-equal"}},
    "CPerb (no shuffling)": {"mixpatch": {"shuffle": False}},
    "CPerb (shuffling)": {},
    "O+I+F": {"routes": ["O", "F", "I"], "lambda": 0},
    "O": {"routes": ["O"], "lambda": 0},
}


def ours(job, scale):
    """With a new store and an empty cache each time."""
    settings = [f"--set={name}={job[name]}" for name in ("steps", "batch_size", "eval_images")]
    options = ["--only", f"row={','.join(CELLS)}", "--only", "source=photo", "--seeds", 1, "--set=evaluations=1"]
    while True:
        with tempfile.TemporaryDirectory() as folder:
            line = [*TABLES, *options, *settings, "--scale", scale, "--data", job["data"], "--cache", "cache"]
            assert "6 runs: 0 stored" in sdgbench("run", *line, cwd=folder).stderr
        yield


def scripts(job, cores):
    """On a CPU, a script for each core at a time, which is faster than threads. On a GPU, one with all the cores."""
    at_once, own = (1, {}) if job["device"] == "cuda" else (cores, {"threads": 1, "workers": 0})
    while True:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(at_once) as pool:
            jobs = [job | own | cell | {"out": f"{folder}/{n}.pt"} for n, cell in enumerate(CELLS.values())]
            list(pool.map(subprocess.check_output, ([sys.executable, plain.__file__, json.dumps(j)] for j in jobs)))
        yield


def table_seconds(job, scale, cores, rounds):
    return taking_turns({"ours": ours(job, scale), "plain": scripts(job, cores)}, rounds, warm_up=False)
