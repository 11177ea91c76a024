"""How a streamed benchmark's memory and time grow with its data: `python -m tests.speed.streaming`.

Each size is one process that indexes, checks, trains for an epoch and evaluates, on synthetic JPEGs in ImageNet's
layout. The network is tiny, so that the data path dominates.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

SIZES = (4000, 40_000)


def write_tree(data, count):
    from sdgbench.orchestrator.benchmarks.imagenet import ImageNet

    random = np.random.RandomState(0)
    for part, images in {"train": count, "val": count // 4}.items():
        for number in range(images):
            path = data / "imagenet" / part / ImageNet.classes[number % 1000] / f"{number}.JPEG"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.randint(0, 256, (6, 8, 3), np.uint8)).resize((160, 120)).save(path)


def measure(folder):
    import torch

    from sdgbench.orchestrator.data.cache import Cache
    from sdgbench.orchestrator.launch.data_check import AvailableData
    from sdgbench.orchestrator.launch.pending import missing_jobs
    from sdgbench.orchestrator.planning.plan import make_plan
    from sdgbench.orchestrator.tracking.files.store import Store
    from sdgbench.orchestrator.training import readiness
    from sdgbench.orchestrator.training.job import WorkerConfig
    from sdgbench.orchestrator.training.loop import train

    torch.set_num_threads(1)
    settings = ["backbone=convnet", "image_size=32", "batch_size=64", "epochs=1"]
    plan = make_plan(["table-08"], seeds=1, overrides=settings, only=["method=erm"])
    store, cache = Store(folder / "store"), Cache(folder / "cache", limit=0)
    start = time.perf_counter()
    available = AvailableData(plan, {}, folder, store)
    jobs = missing_jobs(plan, {}, store, available.absent)
    readiness.decode_images(jobs, available.dataset, cache)
    *_, last = train(jobs[0].run, WorkerConfig(folder, cache))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{last.step} steps, {time.perf_counter() - start:.1f} s, peak {megabytes:.0f} MiB")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        write_tree(Path(sys.argv[1]), int(sys.argv[2]))
    elif len(sys.argv) == 2:
        measure(Path(sys.argv[1]))
    else:
        for size in SIZES:
            with tempfile.TemporaryDirectory() as scratch:
                command = [sys.executable, "-m", __spec__.name, scratch]
                subprocess.run([*command, str(size)], check=True)
                result = subprocess.run(command, check=True, capture_output=True, text=True)
                print(f"{size:,} training images: {result.stdout.strip()}")
