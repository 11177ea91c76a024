"""The number that stands for a part's code in run ids."""

import glob
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.data.digests import Memo, file_key
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.registry.settings import declared
from sdgbench.orchestrator.spec import digest
from sdgbench.orchestrator.support.checksums import CHECKSUM
from sdgbench.orchestrator.support.files import checksum

# Those of the loaded plugins' parts. They are kept here, so that loading leaves a user's class as it was.
REVISIONS: dict[type, int] = {}
# Each point of a grid asks, so a folder is listed once for each plan and each check.
FOLDER_DIGESTS: dict[str, str | None] = {}


def revision(part: type[Any], settings: Mapping[str, Any], code: int | None = None) -> int:
    """A shipped part states it. A plugin's follows from its code, and from the files and folders that it names.

    `code` stands for another version of the plugin.
    """
    code = int(code or REVISIONS.get(part, part.revision))
    # A benchmark's folder holds its images, which the store knows by their fingerprints.
    of_folder = (lambda path: None) if issubclass(part, Benchmark) else _folder_digest
    contents = [file_digest(path) or of_folder(path) for path in named_files(part, settings)]
    return int(digest([code, contents])[:12], 16) if any(contents) else code


def named_files(part: type[Any], settings: Mapping[str, Any]) -> dict[str, str]:
    """The files that a plugin's `Path` settings name for reading, each with its setting's key."""
    if part not in REVISIONS:
        return {}
    keys = {name: f"{part.name}.{name}" for name, setting in declared(part).items() if setting.holds_paths}
    return {text: key for name, key in keys.items() for text in _texts(settings.get(name))}


def file_digest(path: str) -> str | None:
    """None for a folder, and where nothing is."""
    file = Path(path)
    try:
        if not file.is_file():
            return None
        found = file.stat()
        return CHECKSUM + _checksum(file, (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _folder_digest(path: str) -> str | None:
    """Of its files' names and contents, without hidden files and Python's caches. None if it has no others."""
    if path not in FOLDER_DIGESTS:
        found = glob.glob("**", root_dir=path, recursive=True)  # noqa: PTH207, since pathlib's follows no links
        names = sorted(name for name in found if Path(path, name).is_file() and "__pycache__" not in Path(name).parts)
        try:
            keys = np.array([file_key(os.fsencode(name), Path(path, name).stat()) for name in names], np.uint64)
            contents = Memo.of(Path(path), "setting").digests(
                keys, lambda new: (bytes.fromhex(checksum(Path(path, names[place]))) for place in new)
            )
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        FOLDER_DIGESTS[path] = digest([names, contents.tobytes().hex()]) if names else None
    return FOLDER_DIGESTS[path]


@cache
def _checksum(file: Path, state: tuple[int, ...]) -> str:
    """Each point of a grid asks. `state` tells one version of the file from the next."""
    return checksum(file)


def _texts(value: object) -> list[str]:
    if isinstance(value, dict):
        return _texts([value[key] for key in sorted(value)])
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []
