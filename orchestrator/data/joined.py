"""Sets that are made of other sets, and read those sets' cached pixels in place of their own."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from PIL import Image

from sdgbench.orchestrator.data.images import ImageSet, Numbers, Pixels


@dataclass(frozen=True, eq=False)
class JoinedSet(ImageSet):
    """Some images of its parts, which are numbered through as if they were one set."""

    parts: tuple[ImageSet, ...]
    chosen: Numbers

    @classmethod
    def of(cls, parts: Sequence[ImageSet]) -> Self:
        labels = np.concatenate([part.labels for part in parts])
        return cls(labels, tuple(parts), np.arange(len(labels)))

    @cached_property
    def places(self) -> tuple[Numbers, Numbers]:
        """Each image's part, and its index there."""
        starts = np.cumsum([0, *map(len, self.parts)])
        parts = starts.searchsorted(self.chosen, side="right") - 1
        return parts, self.chosen - starts[parts]

    def open(self, index: int) -> Image.Image:
        parts, indices = self.places
        return self.parts[int(parts[index])].open(int(indices[index]))

    def subset(self, chosen: Numbers) -> Self:
        return replace(super().subset(chosen), chosen=self.chosen[chosen])

    def sample(self, count: int | None) -> Any:
        """A sample of one set is not worth decoding all of that set for."""
        sampled = super().sample(count)
        return self.parts[0].subset(sampled.chosen) if len(self.parts) == 1 and sampled is not self else sampled

    def _content(self) -> str:
        return self._digest([part.fingerprint.content for part in self.parts])

    @cached_property
    def cache_key(self) -> str:
        return self._digest([part.cache_key for part in self.parts])

    def _digest(self, parts: list[str]) -> str:
        return hashlib.sha256(" ".join(parts).encode() + self.chosen.astype("<i8").tobytes()).hexdigest()


def source_sizes(images: ImageSet) -> list[int]:
    """Of a run's training set, in which the sources follow each other."""
    return np.bincount(images.places[0]).tolist() if isinstance(images, JoinedSet) else [len(images)]


class JoinedPixels:
    """A joined set's pixels. Like an array, it takes an index, a slice or an array of indices."""

    def __init__(self, images: JoinedSet, parts: Sequence["Pixels | JoinedPixels"]) -> None:
        self._places, self._parts = images.places, parts
        self.shape: tuple[int, ...] = len(images), *parts[0].shape[1:]
        self.nbytes = math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Pixels]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, chosen: Any) -> Pixels:
        parts, indices = (np.asarray(each[chosen]) for each in self._places)
        pixels = np.empty((*parts.shape, *self.shape[1:]), np.uint8)
        for part in np.unique(parts):
            pixels[parts == part] = self._parts[part][indices[parts == part]]
        return pixels


Decoded = Pixels | JoinedPixels
