"""Max pooling for evaluation on a CPU, with the values that torch gives.

torch's own kernel also finds where each maximum lies, a pixel at a time, which takes a fifth of a ResNet-18's pass.
oneDNN's is as quick as this one, but drops NaNs, and so would hide a run that diverged.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn


@contextmanager
def quick_max_pooling(model: nn.Module) -> Iterator[None]:
    pools = [
        (pool, size, stride, padding)
        for pool in model.modules()
        if type(pool) is nn.MaxPool2d and "forward" not in vars(pool)
        if pool.dilation == 1 and not pool.ceil_mode and not pool.return_indices
        for size, stride, padding in [(pool.kernel_size, pool.stride, pool.padding)]
        if isinstance(size, int) and isinstance(stride, int) and isinstance(padding, int) and size > 2 * padding
    ]
    for pool, size, stride, padding in pools:
        pool.forward = partial(_pooled, size, stride, padding)  # type: ignore[method-assign]
    try:
        yield
    finally:
        for pool, *_ in pools:
            del pool.forward


def _pooled(size: int, stride: int, padding: int, maps: Tensor) -> Tensor:
    if not maps.is_cpu or not maps.is_contiguous() or maps.requires_grad or min(maps.shape[-2:]) < size:
        return nn.functional.max_pool2d(maps, size, stride, padding)
    rows = _along_rows(maps, size, stride, padding)
    return _along_rows(rows.mT, size, stride, padding).mT.contiguous()


def _along_rows(maps: Tensor, size: int, stride: int, padding: int) -> Tensor:
    """Row i of the result is the maximum of the rows i * stride + offset that exist."""
    count = (maps.shape[-2] + 2 * padding - size) // stride + 1
    pooled = maps[..., : count * stride : stride, :].clone()
    for offset in (*range(-padding, 0), *range(1, size - padding)):
        first = max(-(offset // stride), 0)
        rows = maps[..., first * stride + offset : count * stride + offset : stride, :]
        reached = pooled[..., first : first + rows.shape[-2], :]
        torch.maximum(reached, rows, out=reached)
    return pooled
