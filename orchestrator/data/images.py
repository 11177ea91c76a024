"""Labelled images, wherever they come from."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sdgbench.orchestrator.console import counted
from sdgbench.orchestrator.errors import InputError

Pixels = NDArray[np.uint8]
Numbers = NDArray[np.int64]

UNREADABLE = OSError, SyntaxError, ValueError, Image.DecompressionBombError  # what Pillow raises for a damaged file

# Of a larger set of files, every size and the bytes of a sample are hashed: reading ImageNet takes too long.
_MOST_HASHED = 20_000
_HASHED_SAMPLE = 1000


class Fingerprint(NamedTuple):
    """What a set of images holds, whatever its files are called and wherever they lie."""

    images: int
    content: str
    labels: str


@dataclass(frozen=True, eq=False)
class ImageSet:
    is_mask: ClassVar[bool] = False  # whether a pixel is one class, and not three colours

    labels: Numbers  # a class or a person for each image; zeros where there are masks
    cameras: Numbers | None = field(default=None, kw_only=True)  # for retrieval
    masks: "ImageSet | None" = field(default=None, kw_only=True)  # for segmentation, each of its image's size

    def __len__(self) -> int:
        return len(self.labels)

    def open(self, index: int) -> Image.Image:
        """One image in RGB, or one mask in a single channel."""
        raise NotImplementedError

    def _content(self) -> str:
        raise NotImplementedError

    def subset(self, chosen: Numbers) -> Self:
        cameras = None if self.cameras is None else self.cameras[chosen]
        masks = None if self.masks is None else self.masks.subset(chosen)
        return replace(self, labels=self.labels[chosen], cameras=cameras, masks=masks)

    def sample(self, count: int | None) -> Self:
        """`count` images, or all for None. They are the same for every run."""
        return self if count is None or count >= len(self) else self.subset(fixed_sample(len(self), count))

    @cached_property
    def fingerprint(self) -> Fingerprint:
        labels = [numbers.astype("<i8").tobytes() for numbers in (self.labels, self.cameras) if numbers is not None]
        if self.masks is not None:
            labels.append(self.masks.fingerprint.content.encode())
        return Fingerprint(len(self), self._content(), _digest(labels))

    @cached_property
    def cache_key(self) -> str:
        """Changes whenever an image does."""
        return self.fingerprint.content


@dataclass(frozen=True, eq=False)
class ImageArray(ImageSet):
    pixels: Pixels  # N x H x W x 3, perhaps a memory map

    def open(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels[index])

    def _content(self) -> str:
        return _digest(image.tobytes() for image in self.pixels)

    def subset(self, chosen: Numbers) -> Self:
        return replace(super().subset(chosen), pixels=self.pixels[chosen])


@dataclass(frozen=True, eq=False)
class ImageFiles(ImageSet):
    root: Path
    names: NDArray[np.bytes_]  # paths below the root; as Path objects, ImageNet's would take a gigabyte

    def path(self, index: int) -> Path:
        return self.root / os.fsdecode(self.names[index])

    def open(self, index: int) -> Image.Image:
        try:
            with Image.open(self.path(index)) as image:
                # Pillow would clip deeper grey to white.
                if image.mode == "F":
                    raise ValueError("floating-point pixels have no known range")
                if image.mode.startswith("I"):
                    return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8)).convert("RGB")
                return image.convert("RGB")
        except UNREADABLE as error:
            raise InputError(f"cannot decode the image {self.path(index)}: {error}") from None

    def _content(self) -> str:
        if len(self) > _MOST_HASHED:
            sample = self.sample(_HASHED_SAMPLE)
            # Uncompressed files all have one size, which then says nothing.
            if len({sample.path(index).stat().st_size for index in range(len(sample))}) != 1:
                return _digest([sample._content().encode(), self._sizes_and_times[0]])
        indices = counted(range(len(self)), f"Reading {self.root}", len(self))
        return _digest(self.path(index).read_bytes() for index in indices)

    def subset(self, chosen: Numbers) -> Self:
        return replace(super().subset(chosen), names=self.names[chosen])

    @cached_property
    def cache_key(self) -> str:
        content = self.fingerprint.content
        return _digest([content.encode(), self._sizes_and_times[1]]) if len(self) > _MOST_HASHED else content

    @cached_property
    def _sizes_and_times(self) -> tuple[bytes, bytes]:
        sizes, times = hashlib.sha256(), hashlib.sha256()
        for index in counted(range(len(self)), f"Indexing {self.root}", len(self)):
            status = self.path(index).stat()
            sizes.update(b"%d," % status.st_size)
            times.update(b"%d," % status.st_mtime_ns)
        return sizes.digest(), times.digest()


@dataclass(frozen=True)
class Domain:
    """A domain as it was found."""

    sets: dict[str, ImageSet]  # `train`, `val` and `test`, or a benchmark's own names
    layout: str  # for `data check`
    notes: list[str] = field(default_factory=list)  # what captions must say about it

    def fingerprints(self) -> dict[str, Fingerprint]:
        return {name: images.fingerprint for name, images in counted(self.sets.items(), "Sets", len(self.sets))}


class AbsentError(InputError):
    """A domain is not there. For a target that is no error: its cells stay missing until it arrives."""


def fixed_sample(size: int, count: int) -> Numbers:
    # NumPy promises that RandomState's stream never changes; its newer generators may.
    return np.sort(np.random.RandomState(0).permutation(size)[:count])


def _digest(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(hashlib.sha256(chunk).digest())
    return digest.hexdigest()
