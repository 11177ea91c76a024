"""Labelled images, wherever they come from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from orchestrator.errors import InputError

Pixels = NDArray[np.uint8]


class Fingerprint(NamedTuple):
    """What a set of images holds, whatever its files are called and wherever they lie."""

    images: int
    content: str
    labels: str


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Image files or H x W x 3 arrays, with a class number for each."""

    images: Sequence[Path | Pixels]
    labels: Sequence[int]

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        content = hashlib.sha256()
        for image in self.images:
            try:
                content.update(hashlib.sha256(image.read_bytes() if isinstance(image, Path) else image.data).digest())
            except OSError as error:
                raise InputError(f"cannot read the image {error.filename}: {error.strerror}") from None
        labels = hashlib.sha256(np.asarray(self.labels, "<i8").tobytes())
        return Fingerprint(len(self), content.hexdigest(), labels.hexdigest())

    def sample(self, count: int | None) -> "ImageSet":
        """`count` images, or all for None. They are the same for every run."""
        if count is None or count >= len(self):
            return self
        # NumPy promises that RandomState's stream never changes; its newer generators may.
        chosen = np.sort(np.random.RandomState(0).permutation(len(self))[:count])
        return ImageSet([self.images[i] for i in chosen], [self.labels[i] for i in chosen])

    def decode(self, index: int, size: int) -> Pixels:
        """One image as 3 x size x size."""
        source = self.images[index]
        try:
            with Image.open(source) if isinstance(source, Path) else Image.fromarray(source) as image:
                resized = image.convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"cannot decode the image {source}: {error}") from None
        return np.asarray(resized).transpose(2, 0, 1)


@dataclass(frozen=True)
class Dataset:
    """A benchmark's images by `<domain>/<train|val|test>`, with notes that captions must carry."""

    sets: dict[str, ImageSet]
    notes: list[str] = field(default_factory=list)
    _samples: dict[tuple[str, int | None], ImageSet] = field(default_factory=dict, init=False)

    def sample(self, name: str, count: int | None) -> ImageSet:
        """A set's fixed sample. It is kept, so that its files are hashed only once."""
        if (name, count) not in self._samples:
            self._samples[name, count] = self.sets[name].sample(count)
        return self._samples[name, count]

    def fingerprints(self) -> dict[str, Fingerprint]:
        return {name: images.fingerprint for name, images in self.sets.items()}
