"""Work that runs beside the step, and memory that is kept between steps, change no result and end with the run."""

import platform
import shutil
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageArray
from sdgbench.orchestrator.data.stream import in_order, streamed
from sdgbench.orchestrator.methods import acvc
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training import heap
from sdgbench.orchestrator.training.events import Resumed, Saved
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train

IMAGES = ImageArray(np.zeros(6, np.int64), np.random.RandomState(0).randint(256, size=(6, 8, 8, 3), dtype=np.uint8))


def test_a_stream_decodes_the_next_batches_while_nobody_asks():
    reached = threading.Event()

    class Watched(ImageArray):
        def open(self, index):
            if index == 5:
                reached.set()
            return super().open(index)

    batches = streamed(Watched(IMAGES.labels, IMAGES.pixels), Framing(8, 8), in_order(6, 2), 1)
    assert (next(batches)[1] == IMAGES.pixels[:2].transpose(0, 3, 1, 2)).all()
    assert reached.wait(60)


def test_a_set_above_the_limit_is_cached_if_the_disk_has_room_and_stays_so(tmp_path, monkeypatch):
    cache, free = Cache(tmp_path / "new", limit=10, disk_share=0.1), SimpleNamespace(free=10 * 6 * 3 * 4 * 4)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: free)
    assert cache.decoded(IMAGES, Framing(5, 5)) is None
    assert cache.shared_by(75).decoded(IMAGES, Framing(4, 4)) is None
    assert cache.decoded(IMAGES, Framing(4, 4)) is not None
    free.free = 0
    assert cache.decoded(IMAGES, Framing(4, 4)) is not None
    assert replace(cache, disk_share=0).decoded(IMAGES, Framing(4, 4)) is None


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_is_kept_during_a_run_and_no_longer(cache):
    def megabytes_freed():
        tensor = torch.ones(2**25)
        before = psutil.Process().memory_info().rss
        del tensor
        return (before - psutil.Process().memory_info().rss) / 2**20

    others = set(heap._owners)  # runs that earlier tests left unfinished
    events = train(make_plan("demo", scale="smoke", seeds=1).runs[0], WorkerConfig(None, Cache(cache)))
    next(events), next(events)
    assert megabytes_freed() < 10
    during = psutil.Process().memory_info().rss
    list(events)
    assert heap._owners <= others
    assert psutil.Process().memory_info().rss < during - 64 * 2**20


@pytest.mark.slow
def test_acvc_corrupts_in_processes_as_it_does_in_the_step_and_resumes_exactly(cache, tmp_path, monkeypatch):
    def helpers():
        return [child for child in psutil.Process().children() if "LokyProcess" in " ".join(child.cmdline())]

    sweep = {"benchmark": "demo", "method": "acvc", "backbone": {"name": "wideresnet", "depth": 10, "width": 1}}
    run = make_plan(sweep | {"image_size": 32, "steps": 5, "accumulate": 2}, scale="smoke", seeds=1).runs[0]
    run, file = replace(run, keep_weights=True, evaluations=[]), tmp_path / "checkpoint.pt"
    *_, alone = train(run, WorkerConfig(None, Cache(cache)))

    monkeypatch.setattr(acvc, "_LEAST_STEPS", 0)
    worker, before = WorkerConfig(None, Cache(cache, workers=2), checkpoint_seconds=0), helpers()
    events = train(run, worker, checkpoint_file=file)
    assert Saved(2) in events  # which stops there, with later batches under way
    assert len(helpers()) == len(before) + 2
    events.close()
    assert helpers() == before
    resumed = list(train(run, worker, checkpoint_file=file))
    assert Resumed(2, ["float32"]) in resumed
    assert resumed[-1].weights == alone.weights
    assert helpers() == before
