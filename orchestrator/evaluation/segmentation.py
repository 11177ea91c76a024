"""Mean intersection over union, from one confusion matrix for a whole domain."""

from collections.abc import Iterable

import torch
from torch import Tensor


def confusion(batches: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """Counts of pixels by true class (rows) and predicted class, from B x classes x H x W logits and B x H x W masks.

    They are NaN if any logit is not finite: the arg-max of NaNs would pass for a prediction.
    """
    matrices = []
    for logits, masks in batches:
        classes = logits.shape[1]
        pairs = (masks * classes + logits.argmax(dim=1)).flatten()
        # Not `bincount`, which waits for a GPU to learn the size of its result.
        counts = pairs.new_zeros(classes**2).index_add_(0, pairs, torch.ones_like(pairs))
        matrices.append(torch.where(logits.isfinite().all(), counts.view(classes, classes).double(), torch.nan))
    return torch.stack(matrices).sum(dim=0).cpu()


def mean_iou(counts: Tensor, ignored: int | None = None) -> float:
    """A percentage: the mean of TP / (TP + FP + FN) over the classes that are present or predicted.

    The pixels of the `ignored` class are left out, and to predict it elsewhere is a miss.
    """
    scored = [label for label in range(len(counts)) if label != ignored]
    hits = counts.diagonal()[scored]
    union = counts[scored].sum(dim=1) + counts[scored].sum(dim=0)[scored] - hits
    return 100 * float((hits / union)[union != 0].mean())
