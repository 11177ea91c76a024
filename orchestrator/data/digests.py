"""The SHA-256 of each of a dataset's files, which is computed once and remembered in the cache."""

import hashlib
import os
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sdgbench.orchestrator.support import defaults
from sdgbench.orchestrator.support.files import absolute, replacing

Digests = NDArray[np.uint8]  # N x 32
Keys = NDArray[np.uint64]

UNSETTLED = 0  # the key of what must not be remembered
_SETTLED_NS = 2 * 10**9  # a second edit within one tick of a filesystem's clock would keep the file's times

_cache: ContextVar[Path | None] = ContextVar("cache", default=None)


@contextmanager
def kept_in(cache: Path | None) -> Iterator[None]:
    """A launch's `--cache`, which a benchmark's `read` does not know of."""
    token = _cache.set(cache)
    try:
        yield
    finally:
        _cache.reset(token)


def cache_folder() -> Path:
    return _cache.get() or absolute(os.environ.get("SDGBENCH_CACHE") or defaults.cache_folder())


def file_key(name: bytes, status: os.stat_result) -> int:
    """Changes with a file's size and times. A tool can set the time of modification back, but not the other."""
    if time.time_ns() - status.st_ctime_ns < _SETTLED_NS:
        return UNSETTLED
    stamp = b"%d %d %d %s" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns, name)
    return int.from_bytes(hashlib.blake2b(stamp, digest_size=8).digest())


@dataclass(frozen=True)
class Memo:
    """Digests by key. If its file is damaged or cannot be written, they are computed again."""

    file: Path

    @classmethod
    def of(cls, root: Path, kind: str) -> "Memo":
        name = hashlib.sha256(os.fsencode(root.absolute())).hexdigest()[:32]
        return cls(cache_folder() / "digests" / f"{name}-{kind}.npz")

    def digests(self, keys: Keys, compute: Callable[[list[int]], Iterable[bytes]]) -> Digests:
        """`compute` gets the places of the keys that are new."""
        known_keys, known = self._read()
        is_known = np.isin(keys, known_keys)
        found = np.empty((len(keys), 32), np.uint8)
        found[is_known] = known[known_keys.searchsorted(keys[is_known])]
        computed = b"".join(compute(np.flatnonzero(~is_known).tolist()))
        found[~is_known] = np.frombuffer(computed, np.uint8).reshape(-1, 32)
        if (is_new := ~is_known & (keys != UNSETTLED)).any():
            all_keys, places = np.unique(np.concatenate([known_keys, keys[is_new]]), return_index=True)
            with suppress(OSError), replacing(self.file) as partial, partial.open("wb") as file:
                np.savez(file, keys=all_keys, digests=np.concatenate([known, found[is_new]])[places])
        return found

    def forget(self) -> None:
        with suppress(OSError):
            self.file.unlink()

    def _read(self) -> tuple[Keys, Digests]:
        """The archive has a checksum of each array."""
        with suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile), self.file.open("rb") as file:
            saved = np.load(file)
            return saved["keys"], saved["digests"]
        return np.empty(0, np.uint64), np.empty((0, 32), np.uint8)
