"""An exception as an event."""

import re
import traceback

import torch

from sdgbench.orchestrator.registry.plugins import blamed
from sdgbench.orchestrator.support import disks
from sdgbench.orchestrator.training.events import Failed, Lack

# cuDNN and cuBLAS find a full card before PyTorch's allocator does.
_FULL_CARD = re.compile(r"CUDA (error: )?out of memory|CU(DNN|BLAS)_STATUS_ALLOC_FAILED")
# A card in exclusive-process mode that another process has.
_TAKEN_CARD = re.compile(r"CUDA-capable device.* busy or unavailable")


class StoreFullError(Exception):
    """The store's disk is full, as opposed to a worker's own."""


def failure(error: BaseException | None) -> Failed:
    """Ray wraps an error that crossed processes, and colours its traceback."""
    if error is None:
        return Failed("its worker ended without a message", "")
    cause = getattr(error, "cause", None) or error
    texts = blamed(error) or f"{type(cause).__name__}: {cause}", "".join(traceback.format_exception(error))
    message, trace = (re.sub(r"\x1b\[[\d;]*m", "", text) for text in texts)
    lacked: Lack | None = None
    if isinstance(cause, torch.OutOfMemoryError) or _FULL_CARD.search(message):
        lacked = "gpu memory"
    elif _TAKEN_CARD.search(message):
        lacked = "a card of its own"
    elif isinstance(cause, StoreFullError):
        lacked = "room in the store"
    elif full := disks.full_disk_behind(cause):
        message = full
    elif isinstance(cause, SystemExit):
        message += " (sys.exit() was called before the run had ended)"
    return Failed(message, trace, lacked)
