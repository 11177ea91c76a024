"""Naming files, and writing them so that no reader sees half of one."""

import hashlib
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which becomes `path` if the block succeeds.

    Each writer has a name of its own, since locks do not reach other nodes on every shared filesystem.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def safe_name(name: str) -> str:
    """A file name of its own for any text, also where the filesystem ignores case."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60]
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def absolute(path: Path | str, start: Path | None = None) -> Path:
    """A path as typed, with `~` and `..` worked out. An unknown `~name` stays as it is, where pathlib would raise."""
    return Path(os.path.abspath((start or Path()) / os.path.expanduser(path)))  # noqa: PTH100, PTH111


def nearest_existing(folder: Path) -> Path:
    """The folder itself, or else the place where it would be made."""
    return next(filter(os.path.exists, (folder, *folder.parents)))
