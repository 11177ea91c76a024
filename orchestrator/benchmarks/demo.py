"""The demo's benchmark, made from the handwritten digits that ship with scikit-learn (Alpaydin and Kaynak)."""

from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from orchestrator.benchmarks.base import Benchmark
from orchestrator.data.images import Dataset, ImageSet

_TRAIN, _VAL = 1100, 200  # the other 497 digits become the targets


class Demo(Benchmark):
    """White digits on black; tested on other digits in colour, faded, unevenly lit and noisy. Needs no download."""

    name = "demo"
    domains: ClassVar = {"plain": "Plain", "colour": "Colour", "faded": "Faded", "shadow": "Shadow", "noisy": "Noisy"}
    sources: ClassVar = {"plain": _TRAIN}
    classes = tuple("0123456789")
    normalisation = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
    recipe: ClassVar = {
        "backbone": "convnet",
        "image_size": 16,
        "lr": 0.05,
        "schedule": "cosine",
        "crop_area": 0.8,
        "flip": False,
    }
    scales: ClassVar = {
        "small": {"batch_size": 32, "steps": 500, "evaluations": 5},
        "smoke": {"batch_size": 8, "steps": 4, "eval_images": 32},
    }

    def read(self, data: Path | None) -> Dataset:
        from sklearn.datasets import load_digits

        digits = load_digits()
        random = np.random.RandomState(0)
        train, val, test = np.split(random.permutation(len(digits.target)), [_TRAIN, _TRAIN + _VAL])
        ink = np.repeat(digits.images[..., None] / 16, 3, axis=3)

        def images(pixels: NDArray[np.float64], chosen: NDArray[np.int64]) -> ImageSet:
            return ImageSet(list((pixels.clip(0, 1) * 255).round().astype(np.uint8)), digits.target[chosen].tolist())

        sets = {"plain/train": images(ink[train], train), "plain/val": images(ink[val], val)}
        sets |= {f"{name}/test": images(pixels, test) for name, pixels in _restyled(ink[test], random).items()}
        return Dataset(sets)


def _restyled(ink: NDArray[np.float64], random: np.random.RandomState) -> dict[str, NDArray[np.float64]]:
    pen, paper = random.uniform(0.5, 1, (len(ink), 1, 1, 3)), random.uniform(0, 0.5, (len(ink), 1, 1, 3))
    light = np.linspace(1, 0, ink.shape[1])[:, None, None]
    return {
        "colour": ink * pen + (1 - ink) * paper,
        "faded": 0.35 + 0.35 * ink,
        "shadow": 0.5 * light + ink * (0.3 + 0.2 * light),
        "noisy": ink + random.normal(0, 0.3, ink.shape),
    }
