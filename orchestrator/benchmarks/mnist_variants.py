"""ColoredMNIST (Arjovsky et al., 2019) and RotatedMNIST (Ghifary et al., 2015), as DomainBed makes them from MNIST."""

from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from PIL import Image

from sdgbench.orchestrator.benchmarks.base import Settings
from sdgbench.orchestrator.benchmarks.domainbed import OPTIMISATION, OffersDomainBed
from sdgbench.orchestrator.data import digit_layouts
from sdgbench.orchestrator.data.images import Domain, ImageArray, Numbers, Pixels

_DIGITS, _SIDE = 70_000, 28
_COLOUR_FLIPS = {"plus_90": 0.1, "plus_80": 0.2, "minus_90": 0.9}
_ANGLES = {f"rotated_{angle}": angle for angle in range(0, 90, 15)}
_RECIPE: Settings = OPTIMISATION | {"backbone": "mnist-cnn", "image_size": _SIDE, "lr": 1e-3, "flip": False}
_SCALES: dict[str, Settings] = {
    "paper": {"batch_size": 64, "steps": 5001, "scoring.every": 100},
    "medium": {"batch_size": 64, "steps": 2001, "scoring.every": 200, "eval_images": 4000},
    "small": {"batch_size": 64, "steps": 501, "scoring.every": 250, "eval_images": 2000},
    "smoke": {"batch_size": 4, "steps": 3, "scoring.every": 2, "eval_images": 16, "train_images": 32},
}


class MNISTVariant(OffersDomainBed):
    """Deals all 70,000 digits out to the domains, so that none is in two."""

    is_mnist = has_square_images = True
    normalisation = (0, 0, 0), (1, 1, 1)
    recipe: ClassVar = _RECIPE
    scales: ClassVar = _SCALES
    domainbed_scales: ClassVar = {name: _RECIPE | own for name, own in _SCALES.items()}

    def __init__(self, *, protocol: Literal["domainbed"] = "domainbed") -> None:
        count = len(self.domains)
        self._sizes = {name: len(range(number, _DIGITS, count)) for number, name in enumerate(self.domains)}
        self.sources = {name: size * 4 // 5 for name, size in self._sizes.items()}

    def numbered_domains(self) -> list[str]:
        return list(self.domains)

    def whole_size(self, domain: str) -> int:
        return self._sizes[domain]

    def read(self, data: Path, domain: str) -> Domain:
        copy = digit_layouts.find(data, "mnist")
        sets, number = list(copy.read().values()), self.numbered_domains().index(domain)
        places = [(images, index) for images in sets for index in range(len(images))]
        dealt = [
            places[each] for each in np.random.RandomState(0).permutation(len(places))[number :: len(self.domains)]
        ]
        grey = [images.open(index).getchannel(0).resize((_SIDE, _SIDE)) for images, index in dealt]
        digits = np.array([images.labels[index] for images, index in dealt])
        made = ImageArray(*self.made(domain, grey, digits, np.random.RandomState(1 + number)))
        notes = [copy.layout.note.format("MNIST")] if copy.layout.note else []
        return Domain({"all": made}, f"computed from MNIST's {copy.layout.title} in {copy.folder}", notes)

    def read_whole(self, data: Path, domain: str) -> Domain:
        return self.read(data, domain)

    def made(
        self, domain: str, grey: list[Image.Image], digits: Numbers, random: np.random.RandomState
    ) -> tuple[Numbers, Pixels]:
        """The labels and the pixels of a domain."""
        raise NotImplementedError


class ColoredMNIST(MNISTVariant):
    """Low against high digits. Their colour tells the label better than their shape, but in one domain it lies.

    It is one fixed dataset, where DomainBed makes a new one for each run. Its images have three channels, of which blue
    is empty.
    """

    name = "colored-mnist"
    title = "ColoredMNIST"
    domains = {"plus_90": "+90%", "plus_80": "+80%", "minus_90": "-90%"}
    classes = ("5 to 9", "0 to 4")

    def made(
        self, domain: str, grey: list[Image.Image], digits: Numbers, random: np.random.RandomState
    ) -> tuple[Numbers, Pixels]:
        labels = (digits < 5) ^ (random.uniform(size=len(digits)) < 0.25)
        colours = labels ^ (random.uniform(size=len(digits)) < _COLOUR_FLIPS[domain])
        pixels = np.zeros((len(digits), _SIDE, _SIDE, 3), np.uint8)
        pixels[np.arange(len(digits)), :, :, colours.astype(int)] = np.stack([np.asarray(image) for image in grey])
        return labels.astype(np.int64), pixels


class RotatedMNIST(MNISTVariant):
    """The ten digits, turned by six angles from 0 to 75 degrees.

    It is one fixed dataset, where DomainBed makes a new one for each run. Its images repeat their grey in three
    channels.
    """

    name = "rotated-mnist"
    title = "RotatedMNIST"
    domains = {name: f"{angle}°" for name, angle in _ANGLES.items()}
    classes = tuple("0123456789")

    def made(
        self, domain: str, grey: list[Image.Image], digits: Numbers, random: np.random.RandomState
    ) -> tuple[Numbers, Pixels]:
        turned = [image.rotate(_ANGLES[domain], Image.Resampling.BICUBIC).convert("RGB") for image in grey]
        return digits, np.stack([np.asarray(image) for image in turned])
