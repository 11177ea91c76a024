"""The nine corruptions of CIFAR-C that need only a formula, at its strengths (hendrycks/robustness)."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState  # whose stream NumPy promises never to change
from numpy.typing import NDArray
from PIL import Image

from sdgbench.orchestrator.data.corruptions import Corrupted
from sdgbench.orchestrator.data.images import Pixels

Values = NDArray[np.float64]  # H x W x 3, with white at 1

_REVISION = 1  # of `corrupt`, raised when a fix changes its images


def _gaussian_noise(x: Values, deviation: float, random: RandomState) -> Values:
    return x + random.normal(0, deviation, x.shape)


def _shot_noise(x: Values, photons: float, random: RandomState) -> Values:
    return np.asarray(random.poisson(x * photons) / photons)


def _impulse_noise(x: Values, share: float, random: RandomState) -> Values:
    return np.where(random.random_sample(x.shape) < share, random.randint(2, size=x.shape), x)


def _speckle_noise(x: Values, deviation: float, random: RandomState) -> Values:
    return x + x * random.normal(0, deviation, x.shape)


def _gaussian_blur(x: Values, sigma: float, _: RandomState) -> Values:
    from scipy.ndimage import gaussian_filter

    return np.asarray(gaussian_filter(x, (sigma, sigma, 0), mode="nearest"))


def _contrast(x: Values, factor: float, _: RandomState) -> Values:
    means = x.mean(axis=(0, 1))
    return np.asarray((x - means) * factor + means)


def _brightness(x: Values, added: float, _: RandomState) -> Values:
    """Raises HSV's value, which is the largest channel, and keeps the others in proportion. Black turns grey."""
    value = x.max(axis=2, keepdims=True)
    return np.asarray(np.divide(x, value, out=np.ones_like(x), where=value > 0) * np.minimum(value + added, 1))


def _jpeg_compression(x: Values, quality: float, _: RandomState) -> Values:
    file = io.BytesIO()
    Image.fromarray(_bytes(x)).save(file, "JPEG", quality=int(quality))
    with Image.open(file) as image:
        return np.asarray(image, np.float64) / 255


def _pixelate(x: Values, share: float, _: RandomState) -> Values:
    image, box = Image.fromarray(_bytes(x)), Image.Resampling.BOX
    small = image.resize((int(image.width * share), int(image.height * share)), box)
    return np.asarray(small.resize(image.size, box), np.float64) / 255


# Each with its parameter at severities 1 to 5.
_CORRUPTIONS: dict[str, tuple[Callable[[Values, float, RandomState], Values], tuple[float, ...]]] = {
    "gaussian_noise": (_gaussian_noise, (0.04, 0.06, 0.08, 0.09, 0.10)),
    "shot_noise": (_shot_noise, (500, 250, 100, 75, 50)),
    "impulse_noise": (_impulse_noise, (0.01, 0.02, 0.03, 0.05, 0.07)),
    "brightness": (_brightness, (0.05, 0.1, 0.15, 0.2, 0.3)),
    "contrast": (_contrast, (0.75, 0.5, 0.4, 0.3, 0.15)),
    "pixelate": (_pixelate, (0.95, 0.9, 0.85, 0.75, 0.65)),
    "jpeg_compression": (_jpeg_compression, (80, 65, 58, 50, 40)),
    "speckle_noise": (_speckle_noise, (0.06, 0.1, 0.12, 0.16, 0.2)),
    "gaussian_blur": (_gaussian_blur, (0.4, 0.6, 0.7, 0.8, 1)),
}
SIMPLE = tuple(_CORRUPTIONS)


def corrupt(pixels: Pixels, corruption: str, severity: int, seed: int) -> Pixels:
    """An H x W x 3 image, corrupted with draws that only `seed`, which is below 2^32, decides."""
    change, parameters = _CORRUPTIONS[corruption]
    return _bytes(change(pixels / 255, parameters[severity - 1], RandomState(seed)))


def _bytes(x: Values) -> Pixels:
    """Rounded down, as the released files were."""
    return np.asarray(x.clip(0, 1) * 255, np.uint8)


@dataclass(frozen=True, eq=False)
class SimplyCorrupted(Corrupted):
    def _corrupt(self, pixels: Pixels, seed: int) -> Pixels:
        return corrupt(pixels, self.corruption, self.severity, seed)

    def _maker(self) -> str:
        return f"simple {_REVISION}"
