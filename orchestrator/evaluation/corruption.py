"""Summaries of the accuracies, in percent, on sets called `<corruption>/<severity>`."""

from collections.abc import Iterable, Mapping
from statistics import fmean

from sdgbench.orchestrator.data.corruptions import SEVERITIES

# AlexNet's top-1 error on ImageNet-C, averaged over severities (Hendrycks and Dietterich, ICLR 2019).
_ALEXNET_ERROR = {
    "gaussian_noise": 0.886428,
    "shot_noise": 0.894468,
    "impulse_noise": 0.922640,
    "defocus_blur": 0.819880,
    "glass_blur": 0.826268,
    "motion_blur": 0.785948,
    "zoom_blur": 0.798360,
    "snow": 0.866816,
    "frost": 0.826572,
    "fog": 0.819324,
    "brightness": 0.564592,
    "contrast": 0.853204,
    "elastic_transform": 0.646056,
    "pixelate": 0.717840,
    "jpeg_compression": 0.606500,
}


def mean_accuracy(
    accuracies: Mapping[str, float], corruptions: Iterable[str], severities: Iterable[int] = SEVERITIES
) -> float:
    levels = list(severities)
    return fmean(accuracies[f"{name}/{severity}"] for name in corruptions for severity in levels)


def mean_corruption_error(accuracies: Mapping[str, float]) -> float:
    """mCE: each of the 15 standard corruptions' errors as a percentage of AlexNet's, averaged. Lower is better."""
    return fmean((100 - mean_accuracy(accuracies, [name])) / error for name, error in _ALEXNET_ERROR.items())
