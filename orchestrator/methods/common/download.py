"""Fetching a tensor from a card without waiting for it."""

import torch
from torch import Tensor


class Download:
    """The copy joins the card's queue of work. A tensor that is on the CPU is there at once."""

    def __init__(self, tensor: Tensor) -> None:
        self._copy = tensor.detach().to("cpu", non_blocking=True)
        self._arrival = torch.cuda.Event(blocking=True) if tensor.is_cuda else None
        if self._arrival is not None:
            self._arrival.record()

    def has_arrived(self) -> bool:
        return self._arrival is None or bool(self._arrival.query())

    def result(self) -> Tensor:
        if self._arrival is not None:
            self._arrival.synchronize()
        return self._copy
