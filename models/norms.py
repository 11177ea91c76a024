"""Batch norm, made cheaper without changing what it computes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import BatchNorm2d, Conv2d
from torch.nn.utils.fusion import fuse_conv_bn_eval

Norm = nn.BatchNorm1d | BatchNorm2d


@contextmanager
def per_route(model: nn.Module, passes: tuple[int, ...]) -> Iterator[None]:
    """Let one batch stand for several passes through the model, so that convolutions read their weights once.

    The batch is cut into a part for each of `passes`. A part has its own statistics, and updates the running ones, in
    order, as often as its entry says.
    """
    norms = [norm for norm in model.modules() if isinstance(norm, Norm) and norm.training and passes != (1,)]
    for norm in norms:
        norm.forward = partial(_per_route, norm, passes)  # type: ignore[method-assign]
    try:
        yield
    finally:
        for norm in norms:
            del norm.forward


@contextmanager
def counted_as(layers: Sequence[nn.Module], passes: int) -> Iterator[None]:
    """Let one pass update the running statistics as several over the same batch would. Suits any layers."""
    norms = [
        (norm, norm.momentum, norm.num_batches_tracked)
        for layer in (layers if passes > 1 else ())
        for norm in layer.modules()
        if isinstance(norm, BatchNorm2d) and norm.training and norm.momentum and norm.num_batches_tracked is not None
    ]
    for norm, momentum, tracked in norms:
        norm.momentum = _repeated(momentum, passes)
        tracked.add_(passes - 1)
    try:
        yield
    finally:
        for norm, momentum, _ in norms:
            norm.momentum = momentum


@contextmanager
def folded(model: nn.Module, dtype: torch.dtype | None = None) -> Iterator[None]:
    """For evaluation: a batch norm that is registered right after a convolution becomes part of it.

    With `dtype`, such a convolution's weights are constants of that type, which autocast need not convert in each pass.
    """
    pairs = [
        (parent, first, conv, second, norm)
        for parent in model.modules()
        for (first, conv), (second, norm) in pairwise(parent.named_children())
        if type(conv) is Conv2d and type(norm) is BatchNorm2d
    ]
    try:
        for parent, first, conv, second, norm in pairs:
            fused = fuse_conv_bn_eval(conv, norm)
            parent.add_module(first, fused.requires_grad_(False).to(dtype) if dtype else fused)
            parent.add_module(second, nn.Identity())
        yield
    finally:
        for parent, first, conv, second, norm in pairs:
            parent.add_module(first, conv)
            parent.add_module(second, norm)


def _per_route(norm: Norm, passes: tuple[int, ...], batch: Tensor) -> Tensor:
    assert norm.momentum is not None
    assert norm.num_batches_tracked is not None
    norm.num_batches_tracked.add_(sum(passes))
    shared = norm.running_mean, norm.running_var, norm.weight, norm.bias
    parts = [
        nn.functional.batch_norm(part, *shared, True, _repeated(norm.momentum, count), norm.eps)
        for part, count in zip(batch.chunk(len(passes)), passes, strict=True)
    ]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _repeated(momentum: float, passes: int) -> float:
    """k updates of a running mean towards one value equal one update with this momentum."""
    return 1 - (1 - momentum) ** passes
