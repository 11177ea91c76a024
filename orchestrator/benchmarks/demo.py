"""The demo's benchmark, made from the handwritten digits that ship with scikit-learn (Alpaydin and Kaynak)."""

from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.data.images import Domain, ImageArray, ImageSet, Numbers

_TRAIN, _VAL = 1100, 200  # the other 497 digits become the targets


class Demo(Benchmark):
    """White digits on black; tested on other digits in colour, faded, unevenly lit and noisy. Needs no download."""

    name = "demo"
    title = "Restyled digits"
    needs_data = False
    domains = {"plain": "Plain", "colour": "Colour", "faded": "Faded", "shadow": "Shadow", "noisy": "Noisy"}
    sources = {"plain": _TRAIN}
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
        "medium": {"batch_size": 128, "steps": 2000, "evaluations": 5},
        "smoke": {"batch_size": 8, "steps": 4, "eval_images": 32},
    }

    def further_sources(self) -> dict[str, int]:
        return {name: _TRAIN for name in self.domains if name not in self.sources}

    def read(self, data: Path, domain: str) -> Domain:
        return self._read(domain, domain in self.sources)

    def read_as_source(self, data: Path, domain: str) -> Domain:
        """The training digits in the domain's style, since all targets show the same test digits."""
        return self._read(domain, is_source=True)

    def _read(self, domain: str, is_source: bool) -> Domain:
        from sklearn.datasets import load_digits

        digits = load_digits()
        random = np.random.RandomState(0)
        train, val, test = np.split(random.permutation(len(digits.target)), [_TRAIN, _TRAIN + _VAL])
        ink = np.repeat(digits.images[..., None] / 16, 3, axis=3)

        def images(pixels: NDArray[np.float64], chosen: Numbers) -> ImageSet:
            return ImageArray(digits.target[chosen], (pixels.clip(0, 1) * 255).round().astype(np.uint8))

        if domain in self.sources:
            # Held out, it is tested on the digits of the other targets, which no source trains or validates on.
            parts = {"train": train, "val": val, "test": test}
            return Domain({name: images(ink[part], part) for name, part in parts.items()}, "scikit-learn's digits")
        if is_source:
            styled = _restyled(ink, random)[domain]
            return Domain({"train": images(styled[train], train), "val": images(styled[val], val)}, "computed")
        return Domain({"test": images(_restyled(ink[test], random)[domain], test)}, "computed from those digits")


def _restyled(ink: NDArray[np.float64], random: np.random.RandomState) -> dict[str, NDArray[np.float64]]:
    pen, paper = random.uniform(0.5, 1, (len(ink), 1, 1, 3)), random.uniform(0, 0.5, (len(ink), 1, 1, 3))
    light = np.linspace(1, 0, ink.shape[1])[:, None, None]
    return {
        "colour": ink * pen + (1 - ink) * paper,
        "faded": 0.35 + 0.35 * ink,
        "shadow": 0.5 * light + ink * (0.3 + 0.2 * light),
        "noisy": ink + random.normal(0, 0.3, ink.shape),
    }
