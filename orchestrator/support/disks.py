"""Folders that we write to without being told to: the temporary one, and the caches in the user's home."""

import os
import shutil
import socket
import tempfile
from pathlib import Path

from sdgbench.orchestrator.errors import FULL_DISK, HaltError, InputError
from sdgbench.orchestrator.support.files import nearest_existing

_LEAST_TEMPORARY_BYTES = 8 * 2**20  # for Ray's logs and sockets
_LEAST_DATABASE_BYTES = 2**20  # for SQLite's journal


def can_write(folder: Path) -> bool:
    """Whether it takes files, or could be made. Creates nothing."""
    nearest = nearest_existing(folder)
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def temporary_cache() -> Path:
    """This user's own, and the same for every launch."""
    folder = Path(tempfile.gettempdir(), f"sdgbench-cache-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise InputError(f"{folder} belongs to another user. Choose a --cache.")
    return folder


def require_temporary_room() -> None:
    """Python passes over a full TMPDIR without a word, and Ray dies in it."""
    folder = os.environ.get("TMPDIR") or tempfile.gettempdir()
    if Path(folder).is_dir() and shutil.disk_usage(folder).free < _LEAST_TEMPORARY_BYTES:
        raise HaltError(_full(folder))


def full_disk_behind(error: BaseException | None) -> str | None:
    """What to say if that is the cause, which torch hides under an error of its own.

    A failed write names no file. Those who write elsewhere than to the temporary folder explain their own errors.
    """
    while error and not (isinstance(error, OSError) and error.errno in FULL_DISK):
        error = error.__cause__ or error.__context__
    return _full(error.filename or tempfile.gettempdir()) if isinstance(error, OSError) else None


def has_filled(folder: Path, error: BaseException | None) -> bool:
    """Whether that caused an error in writing there. A file that it names elsewhere lies on another disk."""
    while error:
        if isinstance(error, OSError) and error.errno in FULL_DISK:
            return str(error.filename or folder).startswith(str(folder))
        # SQLite reports a full disk in several ways, such as an I/O error or a file that cannot be opened.
        if name := getattr(error, "sqlite_errorname", None):
            is_low = shutil.disk_usage(nearest_existing(folder)).free < _LEAST_DATABASE_BYTES
            return is_low or name == "SQLITE_FULL"
        error = error.__cause__ or error.__context__
    return False


def _full(path: str) -> str:
    is_temporary = str(path).startswith((os.environ.get("TMPDIR") or tempfile.gettempdir(), tempfile.gettempdir()))
    advice = "Make room, or set TMPDIR to a folder on another disk" if is_temporary else "Make room"
    return f"the disk that holds {path} on {socket.gethostname()} is full. {advice}, and repeat the command."
