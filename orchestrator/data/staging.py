"""A hidden folder in which files are made, and from which they move into place all together or not at all."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sdgbench.orchestrator.support.console import say

_STAGING = ".sdgbench-download"


@contextmanager
def staging_folder(data: Path) -> Iterator[Path]:
    staging = data / _STAGING
    with _locked(data / f"{_STAGING}.lock"):
        if staging.exists():  # left by a killed process
            shutil.rmtree(staging)
        try:
            staging.mkdir()
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """A lock that leaves no file behind, which not every version of filelock can do safely."""
    while True:
        with _folder(path.parent), path.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"waiting for another download into {path.parent}")
                fcntl.flock(file, fcntl.LOCK_EX)
            try:
                # The previous holder deleted its file, and a lock on that one would keep nobody out.
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except FileNotFoundError:
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


@contextmanager
def _folder(path: Path) -> Iterator[None]:
    """Create a folder with its parents, and afterwards remove those of the new ones that stayed empty."""
    new = [folder for folder in (path, *path.parents) if not folder.exists()]
    try:
        path.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for folder in new:
            with suppress(OSError):
                folder.rmdir()


def move_into_place(ready: Path, target: Path) -> None:
    """Move all the entries that `target` lacks, or none."""
    entries = sorted(ready.iterdir())
    kept = [entry for entry in entries if os.path.lexists(target / entry.name)]
    for entry in kept:
        for ours in (entry, *entry.rglob("*")):
            theirs = target / ours.relative_to(ready)
            if ours.is_file() and not (theirs.is_file() and (is_present(theirs) or not is_present(ours))):
                raise incomplete(target / entry.name, theirs)
    with _folder(target), ExitStack() as undo:
        for entry in entries:
            if entry in kept:
                say(f"keeping {target / entry.name}, which already exists")
            else:
                # Registered first, since Ctrl-C can arrive between any two statements.
                undo.callback(_take_back, entry, target)
                entry.rename(target / entry.name)
        undo.pop_all()


def _take_back(entry: Path, target: Path) -> None:
    if not entry.exists():
        (target / entry.name).rename(entry)


def is_present(path: Path) -> bool:
    """Empty files and folders do not count: they are what other tools leave when they fail."""
    try:
        return any(path.iterdir()) if path.is_dir() else path.stat().st_size > 0
    except OSError:
        return False


def incomplete(entry: Path, missing: Path) -> FileExistsError:
    detail = "" if missing == entry else f" ({missing.relative_to(entry)} is missing or empty)"
    return FileExistsError(f"{entry} already exists but is incomplete{detail}. Move it away and try again")
