"""Photo's cells in all 32 rows of Tables II, IV, V and XII: one launch, against one plain script for each cell."""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from sdgbench import load_runs
from tests.speed import plain
from tests.speed.steps import PLAIN_VIEWS
from tests.support import sdgbench

ERM = {"routes": ["O"], "lambda": 0}
ROUTES = ["O+F", "O+I", "O+IF", "O+I+F", "O+I+IF", "O+IF+F", "O+I+IF+F"]
FEATURES = ["mixstyle", "efdmix", "dsu", "cpss", "mixpatch", "mixstyle+mixpatch", "efdmix+mixpatch", "dsu+mixpatch"]
# What each row changes in the plain script's job.
ROWS = {
    "table-02": [
        ERM,
        *({"routes": routes.split("+"), "lambda": 0} for routes in ROUTES),
        *({"routes": routes.split("+")} for routes in ROUTES[3:]),
    ],
    "table-04": [ERM, *({"feature": names.split("+")} for names in FEATURES)],
    "table-05": [{"mixpatch": {"split": f"{grid}-{kind}"}} for grid in plain.GRIDS for kind in ("equal", "random")],
    "table-12": [ERM, {"mixpatch": {"shuffle": False}}, {}],
}
RUNS = 27  # of the 32 rows, which have ERM three times and CPerb four times
_PHOTOS_TO_VALIDATE, _TARGETS = 171, (2048, 2344, 3929)


class Timed(NamedTuple):
    seconds: float
    working: float  # those in steps and scoring, as the mean over the processes that train side by side


def scored_images(job):
    """In one evaluation."""
    return sum(min(count, job["eval_images"] or count) for count in (_PHOTOS_TO_VALIDATE, *_TARGETS))


def ours(job, scale, at_once):
    """With a new store and an empty cache."""
    names = "steps", "batch_size", "evaluations", "eval_images"
    settings = [f"--set={name}={job[name] or 'none'}" for name in names]
    settings += [f"--set={each}" for each in PLAIN_VIEWS]
    line = [*ROWS, "--only", "source=photo", "--seeds", 1, *settings, "--scale", scale, "--data", job["data"]]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        sdgbench("run", *line, "--cache", "cache", "--store", "store", cwd=folder)
        seconds = time.perf_counter() - start
        runs = load_runs(Path(folder) / "store")
    assert len(runs) == RUNS
    scoring = job["evaluations"] * scored_images(job) / runs["speed/test_images_per_second"]
    return Timed(seconds, (runs["speed/train_seconds"] + scoring).sum(skipna=False) / at_once)


def scripts(job, at_once):
    """The longest come first, so that no core waits at the end."""
    jobs = sorted((job | row for rows in ROWS.values() for row in rows), key=lambda each: -len(each["routes"]))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(at_once) as pool:
        lines = [
            [sys.executable, plain.__file__, json.dumps(each | {"out": f"{folder}/{number}.pt"})]
            for number, each in enumerate(jobs)
        ]
        start = time.perf_counter()
        working = sum(json.loads(printed)["seconds"] for printed in pool.map(subprocess.check_output, lines))
        return Timed(time.perf_counter() - start, working / at_once)


def table_times(job, scale, cores, rounds):
    """On a CPU, a script for each core at a time, which is faster than threads. On a GPU, one with all the cores."""
    at_once, own = (1, {}) if job["device"] == "cuda" else (cores, {"threads": 1, "workers": 0})
    sides = {"ours": lambda: ours(job, scale, at_once), "plain": lambda: scripts(job | own, at_once)}
    times = {name: [] for name in sides}
    for number in range(rounds):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            times[name].append(sides[name]())
    return times
