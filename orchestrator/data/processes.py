"""Processes for work on images that threads cannot share."""

import os
import threading
import time
from concurrent.futures import Executor

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1")


def processes(count: int) -> Executor:
    """Unlike Python's own pool, this one neither forks a process that has threads nor runs the user's script again."""
    from joblib.externals.loky import ProcessPoolExecutor

    pool: Executor = ProcessPoolExecutor(count, initializer=_end_with, initargs=(os.getpid(),), env=_ONE_THREAD)
    return pool


def _end_with(parent: int) -> None:
    """A trial that is killed cannot end its processes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
