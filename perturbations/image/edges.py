"""Thin binary edge maps, from Efthymiadis, Tolias and Chum, "Crafting Distribution Shifts" (WACV 2025)."""

import numpy as np
from numpy.typing import NDArray

_GREY = np.array([0.2989, 0.5870, 0.1140])
_RULES = ("otsu", "yen", "li", "mean", "isodata")


def edge_map(image: NDArray[np.float32], seed: int | None = None) -> NDArray[np.bool_]:
    """From 3 x H x W in [0, 1]. True is white, and lines are black. With a seed, its settings vary as in training."""
    from scipy import ndimage
    from skimage import feature, filters

    grey = np.tensordot(_GREY, image, 1)
    random = np.random.RandomState(seed or 0)
    sigma, rule = (1, "otsu") if seed is None else (random.randint(3), _RULES[random.randint(len(_RULES))])
    smooth = ndimage.gaussian_filter(grey, sigma, mode="constant")
    magnitudes = np.hypot(ndimage.sobel(smooth, 0), ndimage.sobel(smooth, 1))
    if not np.ptp(magnitudes) > 1e-6:  # nothing to threshold, or not finite
        return np.ones(grey.shape, bool)
    threshold, bounds = getattr(filters, f"threshold_{rule}")(magnitudes), [0.5, 1.5]
    if seed is not None:
        noisy, widening = threshold + random.normal(0, 10), random.normal(0, 0.2)
        threshold = noisy if magnitudes.min() <= noisy <= magnitudes.max() else threshold
        bounds = sorted([max(0.1, 0.5 - widening), min(2, 1.5 + widening)])
    edges: NDArray[np.bool_] = feature.canny(grey, sigma, bounds[0] * threshold, bounds[1] * threshold)
    if edges.all() or not edges.any():
        edges = feature.canny(grey, sigma)
    return ~edges
