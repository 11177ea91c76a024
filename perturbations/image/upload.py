"""Sending a tensor to a card without waiting for the work that the card still has to do."""

import torch
from torch import Tensor

_SMALL = 2**16  # bytes; CUDA takes no more without waiting, unless they lie in pinned memory


def upload(tensor: Tensor, device: torch.device | str) -> Tensor:
    if tensor.is_cpu and torch.device(device).type == "cuda" and tensor.nbytes > _SMALL:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)
