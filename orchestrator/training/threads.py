"""Several threads on cores that other processes use too.

OpenMP's threads spin for milliseconds while they wait for each other. That is fastest on free cores. But when two must
share a core, each operator waits for a time slice to end, and a step takes tens of times as long. Fewer threads would
round differently, so that a score would depend on the load. `OMP_WAIT_POLICY=PASSIVE` slows a quiet machine, and comes
too late once a script has imported torch.

GNU OpenMP hardly spins while it manages more threads than there are cores, as its manual says under GOMP_SPINCOUNT. So
for as long as the cores are crowded, we keep a spare team of threads that only sleeps. No result changes.
"""

import ctypes
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

import torch

_LOOK_SECONDS = 0.1
_TOLERATED = 0.4  # of a core, that the threads may lack. The kernel counts in hundredths of a second
_STAT, _MAPS = Path("/proc/stat"), Path("/proc/self/maps")


def allowed_threads(cores: int) -> int:
    """One for each core, or fewer if OMP_NUM_THREADS says so."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(asked) or cores) if asked.isdecimal() else cores


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with spinning_only_on_free_cores(count):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def spinning_only_on_free_cores(threads: int) -> Iterator[None]:
    """For the libraries that are loaded by now."""
    if threads == 1 or sys.platform != "linux" or not (_STAT.exists() and _MAPS.exists()):
        yield
        return
    ended = Event()

    def hold_spare_teams() -> None:
        """OpenMP keeps a thread's team until that thread ends."""
        for openmp in _gnu_openmp():
            size = max(openmp.omp_get_num_procs() - threads, 0) + 2
            openmp.GOMP_parallel(openmp.omp_get_thread_num, None, size, 0)  # any harmless function
        while _is_crowded(threads, ended):
            pass

    def watch() -> None:
        while not ended.is_set():
            if _is_crowded(threads, ended):
                (holder := Thread(target=hold_spare_teams, daemon=True)).start()
                holder.join()

    (watcher := Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _gnu_openmp() -> list[ctypes.CDLL]:
    """torch and scikit-learn each bring their own copy."""
    files = {line.split(maxsplit=5)[-1] for line in _MAPS.read_bytes().splitlines() if b"/libgomp" in line}
    return [ctypes.CDLL(name) for name in map(os.fsdecode, files) if Path(name).exists()]


def _is_crowded(threads: int, ended: Event) -> bool:
    """Whether, over the next moment, other processes leave fewer cores than that."""
    start, before = time.monotonic(), _seconds_left_to_us()
    if ended.wait(_LOOK_SECONDS):
        return False
    return (_seconds_left_to_us() - before) / (time.monotonic() - start) < threads - _TOLERATED


def _seconds_left_to_us() -> float:
    """Those that this process has used, and those in which its cores were idle or waited for a disk."""
    cores = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    lines = map(str.split, _STAT.read_text().partition("\nintr")[0].splitlines())
    idle = sum(int(line[4]) + int(line[5]) for line in lines if line[0] in cores)
    return time.process_time() + idle / os.sysconf("SC_CLK_TCK")
