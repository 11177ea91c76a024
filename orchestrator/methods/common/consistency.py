"""The consistency loss that AugMix introduced and later methods took over."""

from torch import Tensor


def jensen_shannon(logits: Tensor, floor: float = 1e-7) -> Tensor:
    """For views x B x classes: the mean, over views and images, of KL(view || mean of the views).

    The mean is clamped at `floor`, and nothing is detached.
    """
    log_views = logits.float().log_softmax(dim=2)
    views = log_views.exp()
    log_mean = views.mean(dim=0).clamp(floor, 1).log()
    return (views * (log_views - log_mean)).sum(dim=2).mean()
