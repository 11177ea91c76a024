"""What checking content costs a `small` PACS launch: `python -m tests.speed.checking`.

The launch is ERM and CPerb from each of the four sources, with a driver and two workers. Each check is timed by itself.
"""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from torchvision.models import resnet18

from sdgbench.orchestrator.benchmarks.pacs import PACS
from sdgbench.orchestrator.data import cache_file
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.support import checksums
from sdgbench.orchestrator.support.files import checksum
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.mlflow import database_check
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Finished, Progress
from sdgbench.orchestrator.training.trainer import serialised
from tests.support import record_launch

PROCESSES, RUNS, EVENTS_A_RUN, REPEATS = 3, 8, 53, 3


def cpu_seconds(call):
    """The median."""

    def once():
        start = time.process_time()
        call()
        return time.process_time() - start

    return sorted(once() for _ in range(REPEATS))[REPEATS // 2]


def fingerprints(data):
    return [found for name in PACS.domains for found in PACS().read(data, name).fingerprints().values()]


def curve(run):
    scores = {f"loss/{number}": 1.0 for number in range(5)} | {each.key: 50.0 for each in run.evaluations}
    return [*(Progress(step, 50, scores) for step in range(1, 50)), Finished(50, scores)]


def measure(data, folder):
    """Each check's seconds, and how often the launch makes it."""
    shape, cached = (sum(found.images for found in fingerprints(data)), 3, 64, 64), folder / "cache.npy"
    cache_file.write(cached, shape, np.ones(shape, np.uint8))
    (file := folder / "weights").write_bytes(weights := serialised(resnet18()))
    stored, event = checksums.added_to_safetensors(weights), b'{"spec":"%s"}' % (b"x" * 1500)
    store = Store(folder / "store")
    record_launch(store, make_plan(["table-01"], scale="small", seeds=1, only=["row=ERM,CPerb"]), curve)
    ids = [record.mlflow_id for record in read_records(store).values()]

    def cache():
        os.utime(cached)  # or this process would know it already
        assert cache_file.read(cached, shape) is not None

    def database():
        database_check.check(store, curves=True)
        database_check.check_scores(store, ids)

    def events():
        for _ in range(EVENTS_A_RUN):
            assert not checksums.problem_in(checksums.added_to_json(event), ".json")

    def stored_weights():
        checksums.added_to_safetensors(weights)
        assert not any(checksums.problem_in(stored, ".safetensors") for _ in ("plan", "worker"))

    return {
        "images, in each process and as they are decoded": (cpu_seconds(lambda: fingerprints(data)), PROCESSES + 1),
        "the cache, in each process and as it is written": (cpu_seconds(cache), PROCESSES + 1),
        "pretrained weights, in each process": (cpu_seconds(lambda: checksum(file)), PROCESSES),
        "a run's weights, written and read back": (cpu_seconds(stored_weights), RUNS),
        "a run's results in the spool": (cpu_seconds(events), RUNS),
        "the database": (cpu_seconds(database), 10),
    }


if __name__ == "__main__":
    if "SDGBENCH_DATA" not in os.environ:
        sys.exit("error: set SDGBENCH_DATA to a folder that holds PACS")
    scratch = Path(tempfile.mkdtemp())
    try:
        timings = measure(Path(os.environ["SDGBENCH_DATA"]), scratch)
    finally:
        shutil.rmtree(scratch)
    for name, (seconds, count) in timings.items():
        print(f"{name}: {count} x {seconds:.3f} s")
    print(f"in all: {sum(seconds * count for seconds, count in timings.values()):.1f} s of CPU")
