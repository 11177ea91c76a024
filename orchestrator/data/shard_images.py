"""Images whose bytes are in Parquet shards.

Parquet cannot give one row without reading its neighbours, and training draws rows at random. So a shard is streamed
once into a file of the cache, from which any image is one read.
"""

import hashlib
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from filelock import FileLock

from sdgbench.orchestrator.data.cache_file import remove_abandoned
from sdgbench.orchestrator.data.digests import Digests, Memo, cache_folder, file_key
from sdgbench.orchestrator.data.images import ChangedError, Numbers
from sdgbench.orchestrator.data.own_images import OwnImages
from sdgbench.orchestrator.data.shards import Shard, leaf
from sdgbench.orchestrator.errors import FULL_DISK, InputError
from sdgbench.orchestrator.support.console import counted, say
from sdgbench.orchestrator.support.files import checksum, replacing

NUMBERED = re.compile(r"#\d{9}$")  # ends the name of an image that has no file name, or the same as another


def numbered(name: str, number: int) -> str:
    return f"{name}#{number:09}"


class _Unpacked:
    """A shard's images end to end, and an index with the size and SHA-256 of each. Its name comes from the content."""

    def __init__(self, shard: Shard, column: str, digest: bytes) -> None:
        self.shard, self._column = shard, column
        self._file = cache_folder() / "shards" / f"{hashlib.sha256(digest + column.encode()).hexdigest()[:32]}.images"
        self._index = self._file.with_suffix(".npz")
        if not self._load_index():
            with self._lock():
                if not self._load_index():
                    self._unpack()
        self._ends = np.cumsum(self.sizes)

    def read(self, row: int) -> bytes:
        if (content := self._verified(row)) is None:
            with self._lock():
                if self._verified(row) is None:
                    say(f"{self._file} is missing or damaged, so {self.shard.path} is unpacked again.")
                    self._unpack()
            if (content := self._verified(row)) is None:
                raise InputError(f"{self._file} does not hold what was just written to it. Choose another --cache.")
        return content

    def _verified(self, row: int) -> bytes | None:
        with suppress(FileNotFoundError), self._file.open("rb", buffering=0) as file:
            content = os.pread(file.fileno(), self.sizes[row], self._ends[row] - self.sizes[row])
            if hashlib.sha256(content).digest() == self.digests[row].tobytes():
                return content
        return None

    def _lock(self) -> FileLock:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self._file.with_suffix(".lock"))

    def _load_index(self) -> bool:
        with suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile), self._index.open("rb") as file:
            saved = np.load(file)
            self.sizes: Numbers = saved["sizes"]
            self.digests: Digests = saved["digests"]
            return True
        return False

    def _unpack(self) -> None:
        sizes, digests = [], bytearray()
        remove_abandoned(self._file.parent, "*.images")
        try:
            with replacing(self._file) as partial, partial.open("wb") as file:
                for content in self._contents():
                    sizes.append(file.write(content))
                    digests += hashlib.sha256(content).digest()
                _refuse_changed(self.shard)
            self.sizes, self.digests = np.array(sizes, np.int64), np.frombuffer(digests, np.uint8).reshape(-1, 32)
            with replacing(self._index) as partial, partial.open("wb") as file:
                np.savez(file, sizes=self.sizes, digests=self.digests)
        except OSError as error:
            if error.errno not in FULL_DISK:
                raise
            raise InputError(
                f"{self._file.parent} has no room for the images of {self.shard.path}. Choose another --cache."
            ) from None

    def _contents(self) -> Iterator[bytes]:
        with self.shard.opened() as file:
            batches = self.shard.batches(file, [self._column])
            cells = (cell for _, batch in batches for cell in leaf(batch, self._column).to_pylist())
            for row, content in enumerate(counted(cells, f"Unpacking {self.shard.path}", file.metadata.num_rows)):
                if not content:
                    raise InputError(f"{self.shard.where(row)}: the image has no bytes. Embed it, or remove it.")
                yield content


@dataclass(frozen=True, eq=False)
class ShardImages(OwnImages):
    """Their names are those that a folder would give them, and there are no such files."""

    shards: Sequence[_Unpacked]
    shard_numbers: Numbers
    rows: Numbers

    def where(self, index: int) -> str:
        return self.shards[int(self.shard_numbers[index])].shard.where(self.rows[index])

    def listed_names(self) -> list[bytes]:
        """An image that has no file name of its own is found by its shard and row."""
        top = self.root if self.root.is_dir() else self.root.parent
        shards = [each.shard._replace(path=each.shard.path.relative_to(top)) for each in self.shards]
        return [
            os.fsencode(shards[number].where(row)) if NUMBERED.search(os.fsdecode(name)) else name
            for name, number, row in zip(super().listed_names(), self.shard_numbers, self.rows, strict=True)
        ]

    def read(self, index: int) -> bytes:
        return self.shards[int(self.shard_numbers[index])].read(self.rows[index])

    def file_digests(self) -> Digests:
        return np.concatenate([shard.digests for shard in self.shards])[self._places()]

    def file_sizes(self) -> Numbers:
        return np.concatenate([shard.sizes for shard in self.shards])[self._places()]

    def subset(self, chosen: Numbers) -> Self:
        return replace(super().subset(chosen), shard_numbers=self.shard_numbers[chosen], rows=self.rows[chosen])

    def _places(self) -> Numbers:
        starts: Numbers = np.cumsum([0, *(len(shard.sizes) for shard in self.shards)])
        return starts[self.shard_numbers] + self.rows


def unpack(root: Path, columns: Mapping[Shard, str]) -> list[_Unpacked]:
    """`columns` says where each shard has the images' bytes."""
    digests = _shard_digests(root, list(columns))
    return [_Unpacked(shard, column, digest) for (shard, column), digest in zip(columns.items(), digests, strict=True)]


def _shard_digests(root: Path, shards: list[Shard]) -> list[bytes]:
    def hashed(indices: list[int]) -> Iterator[bytes]:
        for index in counted(indices, f"Reading {root}", len(indices)):
            yield bytes.fromhex(checksum(shards[index].path))

    keys = np.array([file_key(os.fsencode(shard.path), shard.path.stat()) for shard in shards], np.uint64)
    digests = list(map(bytes, Memo.of(root, "shards").digests(keys, hashed)))
    first: dict[bytes, Shard] = {}
    for shard, digest in zip(shards, digests, strict=True):
        _refuse_changed(shard)
        if (twin := first.setdefault(digest, shard)) != shard:
            raise InputError(f"{twin.path} and {shard.path} are the same shard. Remove one.")
    return digests


def _refuse_changed(shard: Shard) -> None:
    """Its labels were read earlier, and must belong to these images."""
    if Shard.at(shard.path) != shard:
        raise ChangedError(shard.path)
