"""What each weight average adds to a step of ERM at PACS's `paper` scale.

python -m tests.speed.averages DIR
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import torch

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import AVERAGES
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.inputs import worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.trainer import Trainer

STEPS, UPDATES = 1, 20  # that are timed, after one more to warm up
# One batch of images and a random start take as long a step. In so long a run, SWAD validates after no timed update.
SWEEP = {"benchmark": "pacs", "source": "photo", "method": "erm", "train_images": 64, "weights": None, "steps": 5000}


def milliseconds(work, arguments):
    times = []
    for each in arguments:
        start = time.perf_counter()
        work(each)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return median(times[1:])


def main(data, scratch):
    spec = make_plan(SWEEP, scale="paper").runs[0].spec
    worker = WorkerConfig(data, Cache(scratch), "cuda" if torch.cuda.is_available() else "cpu")
    device, dataset = Device.for_run(worker.device, spec), worker_dataset(spec, worker)
    trainer = Trainer(spec, dataset, worker, device)
    run = SimpleNamespace(steps=SWEEP["steps"], validation_loss=lambda *_: 1.0)  # only the updates are timed
    model = trainer.method.model

    step = milliseconds(lambda _: trainer.step(), range(1 + STEPS))
    times = {"a step": step}
    for name, cls in AVERAGES.classes.items():
        average = cls(run)
        for number in range(1, 102):  # past the start of SMA, and SWAD's first segments
            average.observe(number, model)
        times[name] = milliseconds(lambda number, own=average: own.observe(number, model), range(102, 103 + UPDATES))
    for name, each in times.items():
        print(f"{name}: {each:,.1f} ms, {each / step:.2%} of a step")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
