"""Strongly altered copies of images, for validation and training.

From Efthymiadis, Tolias and Chum, "Crafting Distribution Shifts for Validation and Training in Single Source Domain
Generalization" (WACV 2025). We hand the library RGB images and keep the copies without loss, where the authors' code
uses BGR and JPEG.
"""

import hashlib
import threading
import warnings
import zlib
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, version
from typing import Self

import numpy as np
from PIL import Image

from sdgbench.orchestrator.data.images import ImageSet, Numbers
from sdgbench.orchestrator.errors import InputError, needs_extra

FOLDS = {
    "first": ("arithmetic", "artistic", "blur", "color", "contrast"),
    "second": ("convolutional", "edges", "geometric", "segmentation", "weather"),
}
GROUPS = (*FOLDS["first"], *FOLDS["second"])

_LIBRARY = "imaug"
_REVISION = 1  # raised when a fix changes the images
_SHORTER_SIDE = 227  # for which the members' sizes are meant
_GLOBAL_STREAM = threading.Lock()  # OpenCV's, which its k-means draws from


def groups_of(fold: str) -> tuple[str, ...]:
    """For a value of `recipe.augmented`."""
    return {"none": (), "all": GROUPS, **FOLDS}[fold]


def library_version() -> str:
    try:
        return f"{_LIBRARY} {version(_LIBRARY)}"
    except PackageNotFoundError:
        raise InputError(f"augmented copies of images need {needs_extra('augmentations')}") from None


@dataclass(frozen=True, eq=False)
class Augmented(ImageSet):
    """Each image under one member of a group. Its own pixels decide the member and its draws."""

    plain: ImageSet
    group: str

    @classmethod
    def of(cls, plain: ImageSet, group: str) -> Self:
        return cls(plain.labels, plain, group)

    def open(self, index: int) -> Image.Image:
        from sdgbench.orchestrator.data.augmentation_groups import members  # imports the library

        image = self.plain.open(index)
        seed = zlib.crc32(self.group.encode() + image.tobytes()) % 2**31
        width, height = (round(side * _SHORTER_SIDE / min(image.size)) for side in image.size)
        pixels = np.array(image.resize((width, height), Image.Resampling.BICUBIC))
        with _GLOBAL_STREAM, warnings.catch_warnings(action="ignore"):
            member = members(self.group)[seed % len(members(self.group))]
            member.seed_(seed)
            altered = member(image=pixels)
        return Image.fromarray(altered).resize(image.size, Image.Resampling.BICUBIC)

    def _content(self) -> str:
        recipe = f"{self.plain.cache_key} {self.group} {library_version()} {_REVISION}"
        return hashlib.sha256(recipe.encode()).hexdigest()

    def subset(self, chosen: Numbers) -> Self:
        return replace(super().subset(chosen), plain=self.plain.subset(chosen))
