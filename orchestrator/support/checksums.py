"""Telling a damaged file of the store from a whole one.

Each file carries its own CRC-32, so the two are written and copied together. Zip archives (checkpoints and exhibits)
and PNG files have theirs already. JSON, safetensors and Parquet files get one under a key that other readers ignore.
Those of format 1 may lack it, and only their structure can be checked.
"""

import io
import json
import re
import time
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support import heartbeat

SUFFIXES = (".json", ".safetensors", ".pt", ".npz", ".png", ".parquet")
CHECKSUM = "sha256:"  # starts the name of pretrained weights that were given as a file
MISSING = "is missing"

_KEY, _BLANK = "sdgbench.crc32", "0" * 8  # the checksum is that of the file with this in its place
PARQUET_METADATA = {"sdgbench.checksum": f'{{"{_KEY}":"{_BLANK}"}}'}
_STATED = re.compile(rb'"sdgbench\.crc32":"([0-9a-f]{8})"')
_LENGTH_BYTES = 8  # with which a safetensors file gives the length of its JSON header
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"  # the last chunk, whose length and checksum Pillow does not check
_BLOCK = 1 << 20
_CLOCK_TICK = 0.02  # seconds within which a second write need not change a file's times


class DamagedError(InputError):
    """`problem` completes a sentence about the file, as in "is empty"."""

    def __init__(self, path: Path | str, problem: str, advice: str) -> None:
        super().__init__(path, problem, advice)
        self.path, self.problem, self.advice = path, problem, advice

    def __str__(self) -> str:
        return f"{self.path} {self.problem}. {self.advice}"


def added_to_json(content: bytes) -> bytes:
    """`content` is an object with at least one key."""
    return _filled_in(f'{{"{_KEY}":"{_BLANK}",'.encode() + content[1:])


def added_to_safetensors(content: bytes) -> bytes:
    end = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    entries = json.loads(content[_LENGTH_BYTES:end])
    entries = {"__metadata__": entries.pop("__metadata__", {}) | {_KEY: _BLANK}} | entries
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)  # the format aligns its tensors
    tensors = memoryview(content)[end:]
    return _filled_in(len(header).to_bytes(_LENGTH_BYTES, "little") + header, tensors) + tensors


def added_to_parquet(content: bytes) -> bytes:
    """`content` was written with `PARQUET_METADATA`. Parquet's own checksums leave out its footer."""
    return _filled_in(content)


def _filled_in(content: bytes, rest: bytes | memoryview = b"") -> bytes:
    """The checksum also covers the `rest` of the file, which is too large to copy without need."""
    whole = zlib.crc32(rest, zlib.crc32(content))
    blank, crc = (f'"{_KEY}":"{text}"'.encode() for text in (_BLANK, f"{whole:08x}"))
    return content.replace(blank, crc, 1)


def problem_of(path: Path, suffix: str = "") -> str | None:
    """None for a whole file. `suffix` replaces its own. A process reads it once, unless it changes."""
    try:
        found = path.stat()
        is_settled = abs(time.time() - found.st_ctime) > _CLOCK_TICK
        check = _problem_of if is_settled else _problem_of.__wrapped__
        return check(path, suffix or path.suffix, (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
    except FileNotFoundError:
        return MISSING
    except OSError as error:
        return f"cannot be read ({error.strerror})"


@lru_cache(maxsize=100_000)
def _problem_of(path: Path, suffix: str, state: tuple[int, ...]) -> str | None:
    with path.open("rb") as file:
        return _problem(file, suffix)


def problem_in(content: bytes, suffix: str) -> str | None:
    """None for the whole content of a file with that suffix."""
    return _problem(io.BytesIO(content), suffix)


def _problem(file: BinaryIO, suffix: str) -> str | None:
    checks = {".json": _json, ".safetensors": _safetensors, ".pt": _zip, ".npz": _zip, ".png": _png}
    check = (checks | {".parquet": _parquet})[suffix]
    if not (size := file.seek(0, io.SEEK_END)):
        return "is empty"
    file.seek(0)
    try:
        return None if check(file, size) else "is damaged (its checksum does not match)"
    except Exception:  # each format's reader has errors of its own
        return "is damaged (it is cut short or overwritten)"


def _json(file: BinaryIO, size: int) -> bool:
    content = file.read()
    if stated := _STATED.match(content, 1):
        return _matches(stated, file)
    json.loads(content)
    return True


def _safetensors(file: BinaryIO, size: int) -> bool:
    end = _LENGTH_BYTES + int.from_bytes(file.read(_LENGTH_BYTES), "little")
    if end > size:
        raise EOFError
    file.seek(0)
    start = file.read(end)
    tensors = [entry for name, entry in json.loads(start[_LENGTH_BYTES:]).items() if name != "__metadata__"]
    if end + max((tensor["data_offsets"][1] for tensor in tensors), default=0) != size:
        raise EOFError
    return not (stated := _STATED.search(start)) or _matches(stated, file)


def _parquet(file: BinaryIO, size: int) -> bool:
    if stated := _STATED.search(file.read()):
        return _matches(stated, file)
    import pyarrow.parquet as pq

    # A file that we did not write, such as a report's, has no checksum.
    return not any(key.startswith(b"sdgbench.checksum") for key in pq.read_metadata(file).metadata or ())


def _matches(stated: re.Match[bytes], file: BinaryIO) -> bool:
    """`stated` was found in what has been read of the file."""
    crc = zlib.crc32(stated.string[: stated.start(1)] + _BLANK.encode() + stated.string[stated.end(1) :])
    while block := file.read(_BLOCK):
        crc = zlib.crc32(block, crc)
        heartbeat.beat()
    return crc == int(stated[1], 16)


def _zip(file: BinaryIO, size: int) -> bool:
    """Torch writes checksums, and does not verify them."""
    with zipfile.ZipFile(file) as archive:
        return archive.testzip() is None


def _png(file: BinaryIO, size: int) -> bool:
    Image.open(file, formats=["PNG"]).verify()
    file.seek(size - len(_PNG_END))
    return file.read() == _PNG_END
