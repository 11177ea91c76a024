"""Each method's share of its steps in the network's own kernels, on a CPU: `python -m tests.speed.shares [METHOD...]`.

A run of PACS at `small` scale is cut to four steps, so that it still has its phases, and the last three are profiled.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from operator import truediv
from pathlib import Path
from statistics import median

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
_LOW = 0.85  # a share below it is measured again, more closely


def step_seconds(method, worker, watcher):
    """Those of all steps but the first, which are taken inside the context `watcher`."""
    source = "cartoon+photo" if METHODS[method].needs_sources > 1 else "photo"
    sweep = {"benchmark": "pacs", "method": method, "source": source, "steps": _STEPS, "train_images": 128}
    spec = make_plan(sweep, scale="small", seeds=1).runs[0].spec
    trainer = Trainer(spec, worker_dataset(spec, worker), worker, Device.for_run("cpu", spec))
    trainer.skip_to(sum(phase.steps for phase in trainer.phases) - _STEPS)  # PDEN's stages follow the recipe's steps
    trainer.step()
    with watcher:
        start = time.perf_counter()
        for _ in range(_STEPS - 1):
            trainer.step()
        return time.perf_counter() - start


def profiled(method, worker):
    """The seconds in the kernels, and in the whole steps."""
    seen = profile(activities=[ProfilerActivity.CPU])
    seconds = step_seconds(method, worker, seen)
    events = seen.profiler.kineto_results.events()  # torch's own summary takes longer than the steps
    return sum(event.duration_ns() for event in events if event.name() in KERNELS) / 1e9, seconds


def rough_share(method, worker):
    """The profiler's own time counts against it, which is 5% for a method with thousands of small operators."""
    return truediv(*profiled(method, worker))


def close_share(method, worker):
    """Of the time that the same steps take without the profiler."""
    return median(profiled(method, worker)[0] / step_seconds(method, worker, nullcontext()) for _ in range(3))


def settle():
    """One thread, as in a launch of many runs, and a heap that has stopped growing, as after a run's first steps."""
    os.environ["KINETO_LOG_LEVEL"] = "6"  # or it prints each start and stop
    torch.set_num_threads(1)
    keep_freed_memory(torch)
    torch.ones(2**28)


def kernel_shares(methods, worker, cores):
    worker = replace(worker, device="cpu", compile="off", cache=replace(worker.cache, workers=1))
    with ProcessPoolExecutor(min(cores, 4), get_context("spawn"), settle) as pool:
        shares = dict(zip(methods, pool.map(partial(rough_share, worker=worker), methods), strict=True))
        low = [method for method, share in shares.items() if share < _LOW]
        return shares | dict(zip(low, pool.map(partial(close_share, worker=worker), low), strict=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        config = WorkerConfig(Path(os.environ["SDGBENCH_DATA"]), Cache(Path(scratch)))
        shares = kernel_shares(sys.argv[1:] or sorted(METHODS.classes), config, len(os.sched_getaffinity(0)))
    print(*(f"{name}: {share:.2f}" for name, share in shares.items()), sep="\n")
