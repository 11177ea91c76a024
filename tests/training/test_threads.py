"""Threads beside another process. `tests/speed/busy.py` measures the time."""

import os
import sys
import threading
import time
from pathlib import Path

import pytest
import torch

from sdgbench.orchestrator.training import threads
from tests.speed.busy import busy_core

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not threads._gnu_openmp(), reason="needs GNU OpenMP, on Linux"
)


def native_threads():
    """Those that Python did not start."""
    return {task.name for task in Path("/proc/self/task").iterdir()} - {
        str(each.native_id) for each in threading.enumerate()
    }


def soon(condition):
    end = time.monotonic() + 20
    while not (found := condition()) and time.monotonic() < end:
        time.sleep(0.02)
    return found


def test_a_spare_team_sleeps_beside_a_busy_process_and_changes_no_result():
    values = torch.rand(1_000_000, generator=torch.Generator().manual_seed(0))
    count, usual = len(os.sched_getaffinity(0)) + 1, torch.get_num_threads()
    with threads.torch_threads(count):
        plain, before = values.sum(), native_threads()
    with busy_core(), threads.torch_threads(count):
        spare = soon(lambda: native_threads() - before)
        assert spare
        assert (torch.get_num_threads(), values.sum()) == (count, plain)
    assert soon(lambda: not spare <= native_threads())
    assert torch.get_num_threads() == usual


def test_the_spare_team_ends_once_the_cores_are_free(monkeypatch):
    free = {"cores": 0}
    monkeypatch.setattr(threads, "_seconds_left_to_us", lambda: free["cores"] * time.monotonic())
    before = native_threads()
    with threads.spinning_only_on_free_cores(2):
        spare = soon(lambda: native_threads() - before)
        assert spare
        free["cores"] = 2
        assert soon(lambda: not spare & native_threads())
