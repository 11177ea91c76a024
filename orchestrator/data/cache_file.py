"""One file of the decoded cache: a NumPy array of bytes, followed by a CRC-32 of the file's name and the pixels."""

import io
import math
import os
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from sdgbench.orchestrator.data.images import Pixels
from sdgbench.orchestrator.support import heartbeat
from sdgbench.orchestrator.support.files import replacing

_BLOCK = 1 << 20
_CRC_BYTES = 4
_CLOCK_TICK = 0.02  # seconds within which a second write need not change a file's times
_ABANDONED = 3600  # seconds without a write, after which a partial file has no writer

_checked: dict[Path, tuple[int, int, int]] = {}  # the files that this process found whole, as they were then


def write(path: Path, shape: tuple[int, ...], images: Iterable[Pixels]) -> None:
    remove_abandoned(path.parent, "v*.npy")
    crc = zlib.crc32(path.name.encode())
    # Plain writes, since a full disk kills a process that writes through a memory map.
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(_header(shape))
        for pixels in images:
            file.write(content := pixels.tobytes())
            crc = zlib.crc32(content, crc)
        file.write(crc.to_bytes(_CRC_BYTES))


def read(path: Path, shape: tuple[int, ...]) -> Pixels | None:
    """A read-only map, or None if the file is missing or damaged. A process checks it once, unless it changes."""
    header, size = _header(shape), math.prod(shape)
    with suppress(FileNotFoundError), path.open("rb") as file:
        status = os.fstat(file.fileno())
        state = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
        if status.st_size != len(header) + size + _CRC_BYTES or file.read(len(header)) != header:
            return None
        if _checked.get(path) != state:
            settled = abs(time.time() - status.st_ctime) > _CLOCK_TICK
            crc = zlib.crc32(path.name.encode())
            for start in range(0, size, _BLOCK):
                crc = zlib.crc32(file.read(min(_BLOCK, size - start)), crc)
                heartbeat.beat()
            if file.read() != crc.to_bytes(_CRC_BYTES):
                return None
            if settled:
                _checked[path] = state
        return np.memmap(file, np.uint8, "r", len(header), shape)
    return None


def _header(shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": shape})
    return header.getvalue()


def remove_abandoned(folder: Path, pattern: str) -> None:
    """What killed processes left. A recent one may be another node's."""
    for partial in folder.glob(f"{pattern}.*.partial"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > _ABANDONED:
                partial.unlink()
