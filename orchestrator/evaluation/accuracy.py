"""Top-1 accuracy."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor


def accuracy(predict: Callable[[Tensor], Tensor], batches: Iterable[tuple[Tensor, Tensor]]) -> float:
    """A percentage, or NaN if any logit is not finite: the arg-max of NaNs would pass for a prediction."""
    hits = []
    for images, labels in batches:
        logits = predict(images)
        hits.append(torch.where(logits.isfinite().all(dim=1), (logits.argmax(dim=1) == labels).float(), torch.nan))
    return 100 * torch.cat(hits).double().mean().item()
