"""The decoded cache: a set of images is decoded once per size, into a file that a node's trials share.

A set that is too large for that is streamed, and gives the same pixels.
"""

import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from sdgbench.orchestrator.data import cache_file
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageArray, ImageSet, Pixels
from sdgbench.orchestrator.data.joined import Decoded, JoinedPixels, JoinedSet
from sdgbench.orchestrator.data.stream import in_order, streamed
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.console import counted, say
from sdgbench.orchestrator.support.files import nearest_existing

_FORMAT = 2  # raise when decoding or the files change
_CHUNK = 32
_MOST_LIMITS = 4


@dataclass(frozen=True)
class Cache:
    folder: Path
    limit: float = math.inf  # the most bytes of one set
    workers: int = 1
    disk_share: float = 0  # of this machine's free disk, which a set may take where that is more than `limit`

    def largest_set(self) -> float:
        """The most bytes that a set may take if it is decoded now."""
        if not self.disk_share:
            return self.limit
        return max(self.limit, self.disk_share * shutil.disk_usage(nearest_existing(self.folder)).free)

    def shared_by(self, sets: int) -> "Cache":
        """For a target of many sets. ImageNet-C's 75 must not each take the limit; CIFAR-C's 95 should fit."""
        return self if sets <= _MOST_LIMITS else replace(self, limit=self.limit * _MOST_LIMITS / sets, disk_share=0)

    def decoded(self, images: ImageSet, framing: Framing) -> Decoded | None:
        """The images as a read-only N x channels x H x W array, or None if they have to be streamed.

        The first process to ask builds the file while the others wait. Its name comes from the content, and it is
        built again if its checksum fails.
        """
        if isinstance(images, JoinedSet):
            parts = [pixels for part in images.parts if (pixels := self.decoded(part, framing)) is not None]
            return JoinedPixels(images, parts) if len(parts) == len(images.parts) else None
        if isinstance(images, ImageArray) and framing == Framing(images.pixels.shape[1], images.pixels.shape[2]):
            images.refuse_changed()
            return images.pixels.transpose(0, 3, 1, 2)
        shape = len(images), 1 if images.is_mask else 3, framing.height, framing.width
        is_large = math.prod(shape) > self.limit
        if framing.crop == "random" or (is_large and not self.disk_share):
            return None
        path = self._path(images, f"{framing.name}.npy")
        # A file that is there stays in use when the disk fills up.
        if is_large and not path.exists() and math.prod(shape) > self.largest_set():
            return None
        if (pixels := cache_file.read(path, shape)) is None:
            with FileLock(path.with_suffix(".lock")):
                if (pixels := cache_file.read(path, shape)) is None:
                    pixels = self._build(images, framing, shape, path)
        return pixels

    def prepare(self, images: ImageSet, framing: Framing) -> None:
        """Decode every image and mask, even if streamed, unless that was done before. Raises for a damaged one."""
        if isinstance(images, JoinedSet):
            for part in images.parts:
                self.prepare(part, framing)
        elif self.decoded(images, framing) is None and not (mark := self._path(images, "readable")).exists():
            for _ in self._each(images, Framing(1, 1), "Checking images"):
                pass
            mark.touch()
        if images.masks is not None:
            self.prepare(images.masks, framing)

    def _path(self, images: ImageSet, kind: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / f"v{_FORMAT}-{images.cache_key[:32]}-{kind}"

    def _build(self, images: ImageSet, framing: Framing, shape: tuple[int, ...], path: Path) -> Pixels:
        if path.exists():
            say(f"{path} is damaged, so its images are decoded again.")
        cache_file.write(path, shape, self._each(images, framing, "Decoding images"))
        if (pixels := cache_file.read(path, shape)) is None:
            raise InputError(f"{path} does not hold what was just written to it. Choose another --cache.")
        return pixels

    def _each(self, images: ImageSet, framing: Framing, doing: str) -> Iterator[Pixels]:
        batches = streamed(images, framing, in_order(len(images), _CHUNK), self.workers)
        return counted((pixels for _, batch in batches for pixels in batch), doing, len(images))
