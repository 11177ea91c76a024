"""Top-1 accuracy."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


def accuracy(batches: Iterable[tuple[Tensor, Tensor]], among: Sequence[int] | None = None) -> float:
    """A percentage, from logits and labels. With `among`, only those classes can be predicted.

    It is NaN if any logit is not finite: the arg-max of NaNs would pass for a prediction.
    """
    hits: Tensor | int = 0
    count = 0
    for logits, labels in batches:
        classes = torch.as_tensor(among or range(logits.shape[1]), device=logits.device)
        right = classes[logits[:, classes].argmax(dim=1)] == labels
        hits = hits + torch.where(logits.isfinite().all(), right.sum().double(), torch.nan)
        count += len(labels)
    return 100 * float(hits) / count
