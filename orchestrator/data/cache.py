"""The decoded cache: a set of images is decoded once per size, into a file that a node's trials share.

A set that is too large for that is streamed, and gives the same pixels.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from sdgbench.orchestrator.console import counted
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageArray, ImageSet, Pixels
from sdgbench.orchestrator.data.stream import in_order, streamed
from sdgbench.orchestrator.files import replacing

_FORMAT = 1  # raise when decoding changes
_CHUNK = 32
_MOST_LIMITS = 4


@dataclass(frozen=True)
class Cache:
    folder: Path
    limit: float = math.inf  # the most bytes of one set
    workers: int = 1

    def shared_by(self, sets: int) -> "Cache":
        """For a target of many sets. ImageNet-C's 75 must not each take the limit; CIFAR-C's 95 should fit."""
        return replace(self, limit=self.limit * min(1, _MOST_LIMITS / sets))

    def decoded(self, images: ImageSet, framing: Framing) -> Pixels | None:
        """The images as a read-only N x channels x H x W array, or None if they have to be streamed.

        The first process to ask builds the file while the others wait. It gets its name only when it is complete, and
        the name comes from the content, so a file that exists can be trusted.
        """
        if isinstance(images, ImageArray) and framing == Framing(images.pixels.shape[1], images.pixels.shape[2]):
            return images.pixels.transpose(0, 3, 1, 2)
        shape = len(images), 1 if images.is_mask else 3, framing.height, framing.width
        if framing.crop == "random" or math.prod(shape) > self.limit:
            return None
        path = self._path(images, f"{framing.crop}-{framing.height}x{framing.width}.npy")
        if not path.exists():
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    self._build(images, framing, shape, path)
        pixels: Pixels = np.load(path, mmap_mode="r")
        return pixels

    def prepare(self, images: ImageSet, framing: Framing) -> None:
        """Decode every image and mask, even if streamed, unless that was done before. Raises for a damaged one."""
        if self.decoded(images, framing) is None and not (mark := self._path(images, "readable")).exists():
            for _ in self._each(images, Framing(1, 1), "Checking images"):
                pass
            mark.touch()
        if images.masks is not None:
            self.prepare(images.masks, framing)

    def _path(self, images: ImageSet, kind: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / f"v{_FORMAT}-{images.cache_key[:32]}-{kind}"

    def _build(self, images: ImageSet, framing: Framing, shape: tuple[int, ...], path: Path) -> None:
        # Plain writes, since a full disk kills a process that writes through a memory map.
        with replacing(path) as partial, partial.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
            for pixels in self._each(images, framing, "Decoding images"):
                file.write(pixels.tobytes())

    def _each(self, images: ImageSet, framing: Framing, doing: str) -> Iterator[Pixels]:
        batches = streamed(images, framing, in_order(len(images), _CHUNK), self.workers)
        return counted((pixels for _, batch in batches for pixels in batch), doing, len(images))
