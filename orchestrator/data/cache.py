"""The decoded cache: each set of images is decoded once per size, into a file that a node's trials share."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from filelock import FileLock

from orchestrator.data.images import ImageSet, Pixels
from orchestrator.files import replacing

_FORMAT = 1  # raise when decoding changes


def decoded(images: ImageSet, size: int, cache: Path) -> Pixels:
    """The images as a read-only memory map, N x 3 x size x size.

    The first process to ask builds the file while the others wait. It gets its name only when it is complete, and the
    name comes from the content, so a file that exists can be trusted.
    """
    path = cache / f"v{_FORMAT}-{images.fingerprint.content[:32]}-{size}px.npy"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                _build(images, size, path)
    pixels: Pixels = np.load(path, mmap_mode="r")
    return pixels


def _build(images: ImageSet, size: int, path: Path) -> None:
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(images), 3, size, size)}
    # Plain writes, since a full disk kills a process that writes through a memory map.
    with replacing(path) as partial, partial.open("wb") as file, ThreadPoolExecutor(8) as pool:
        np.lib.format.write_array_header_1_0(file, header)
        for pixels in pool.map(lambda index: images.decode(index, size), range(len(images))):
            file.write(pixels.tobytes())
