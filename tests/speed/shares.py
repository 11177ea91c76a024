"""Each method's share of its steps in the network's own kernels, on a CPU: `python -m tests.speed.shares [METHOD...]`.

A run of PACS at `small` scale is cut to four steps, so that it still has its phases, and the last three are profiled.
"""

import os
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import METHODS
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.heap import keep_freed_memory
from sdgbench.orchestrator.training.inputs import worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.trainer import Trainer

# Convolutions, linear layers, batch norm, max pooling and ReLU, forward and backward. None of them calls another.
KERNELS = {
    f"aten::{name}"
    for names in (
        ("convolution", "convolution_backward"),
        ("addmm", "mm"),
        ("native_batch_norm", "native_batch_norm_backward"),
        ("max_pool2d_with_indices", "max_pool2d_with_indices_backward"),
        ("relu", "relu_", "threshold_backward"),
    )
    for name in names
}
_STEPS = 4


def profiled(method, worker):
    """The profile, and the seconds that its steps took."""
    source = "cartoon+photo" if METHODS[method].needs_sources > 1 else "photo"
    sweep = {"benchmark": "pacs", "method": method, "source": source, "steps": _STEPS, "train_images": 128}
    spec = make_plan(sweep, scale="small", seeds=1).runs[0].spec
    trainer = Trainer(spec, worker_dataset(spec, worker), worker, Device.for_run("cpu", spec))
    trainer.skip_to(sum(phase.steps for phase in trainer.phases) - _STEPS)  # PDEN's stages follow the recipe's steps
    trainer.step()
    with profile(activities=[ProfilerActivity.CPU]) as seen:
        start = time.perf_counter()
        for _ in range(_STEPS - 1):
            trainer.step()
        seconds = time.perf_counter() - start
    return seen, seconds


def kernel_share(method, worker):
    seen, seconds = profiled(method, worker)
    events = seen.profiler.kineto_results.events()  # torch's own summary takes longer than the steps
    seconds -= len(events) * seconds_to_record()
    return sum(event.duration_ns() for event in events if event.name() in KERNELS) / 1e9 / seconds


@cache
def seconds_to_record():
    """The profiler's own time for an event. It would count against a method that has many small operators."""
    operator, count = torch.ones(1).neg_, 5000
    bare = min(timeit.repeat(operator, number=count))
    with profile(activities=[ProfilerActivity.CPU]) as seen:
        recording = timeit.repeat(operator, number=count)
    return (min(recording) - bare) * len(recording) / len(seen.profiler.kineto_results.events())


def settle():
    """One thread, as in a launch of many runs, and a heap that has stopped growing, as after a run's first steps."""
    os.environ["KINETO_LOG_LEVEL"] = "6"  # or it prints each start and stop
    torch.set_num_threads(1)
    keep_freed_memory(torch)
    torch.ones(2**28)


def kernel_shares(methods, worker, cores):
    worker = replace(worker, device="cpu", compile="off", cache=replace(worker.cache, workers=1))
    with ProcessPoolExecutor(min(cores, 4), get_context("spawn"), settle) as pool:
        return dict(zip(methods, pool.map(partial(kernel_share, worker=worker), methods), strict=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        config = WorkerConfig(Path(os.environ["SDGBENCH_DATA"]), Cache(Path(scratch)))
        shares = kernel_shares(sys.argv[1:] or sorted(METHODS.classes), config, len(os.sched_getaffinity(0)))
    print(*(f"{name}: {share:.2f}" for name, share in shares.items()), sep="\n")
