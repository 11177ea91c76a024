"""Fetching data from a public address.

A download is received, verified and unpacked in a hidden folder, and its entries get their real names only when they
are complete. Nothing that was already there is changed. What was received of an unfinished one is kept, to go on from.
"""

import hashlib
import os
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from rich.filesize import decimal

from sdgbench.orchestrator.data.staging import incomplete, is_present, move_into_place, staging_folder
from sdgbench.orchestrator.data.transfer import DownloadError, Transfer, cause
from sdgbench.orchestrator.data.unpack import UnpackError, is_archive, unpack
from sdgbench.orchestrator.support.console import say

_PARTIAL = ".sdgbench-partial"


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str | None  # "md5:...", "sha256:...", "lines:..." for a list, or None where none is known
    size: int | None  # in bytes
    into: str  # the folder, relative to --data, that receives the file or the archive's top-level entries
    makes: tuple[str, ...] = ()  # paths under `into` that show an archive has been unpacked

    @property
    def name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path).name


class _WrongFileError(DownloadError):
    """No part of it is worth keeping."""


def is_fetched(download: Download, data: Path) -> bool:
    """Whether everything the download makes is there. Always false for an archive that does not say what it makes."""
    entries = download.makes if is_archive(download.name) else (download.name,)
    return bool(entries) and all(is_present(data / download.into / entry) for entry in entries)


def fetch(download: Download, data: Path) -> None:
    """Put the download under `data`, unless it is there already. Calls that share `data` take turns."""
    target = data / download.into
    transfer = Transfer(download.url, download.name, download.size, data / _PARTIAL)
    try:
        with staging_folder(data) as staging:
            if is_fetched(download, data):
                transfer.discard()
                say(f"{download.name}: keeping what is already in {target}")
                return
            _check_target(download, target, staging)
            ready = staging / "ready"
            ready.mkdir()
            try:
                transfer.complete()
                _verify(download, transfer.file)
                _unpack(download, transfer.file, ready)
                move_into_place(ready, target)
            except BaseException as error:
                if isinstance(error, _WrongFileError | UnpackError) or not transfer.kept:
                    transfer.discard()
                raise
            transfer.discard()
    except (DownloadError, UnpackError, HTTPException, OSError) as error:
        kept = f". {decimal(transfer.kept)} are kept, and the same command goes on from there" if transfer.kept else ""
        raise DownloadError(f"{download.url}: {cause(error)}{kept}") from error
    say(f"{download.name}: done, in {target}")


def _unpack(download: Download, file: Path, ready: Path) -> None:
    if not is_archive(download.name):
        file.rename(ready / download.name)
        return
    say(f"{download.name}: unpacking")
    unpack(file, ready)
    if missing := [entry for entry in download.makes if not is_present(ready / entry)]:
        raise _WrongFileError(f"the archive does not contain {missing[0]}")


def _check_target(download: Download, target: Path, staging: Path) -> None:
    """Find now what would otherwise fail after hours of downloading."""
    nearest = next(folder for folder in (target, *target.parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        raise DownloadError(f"{nearest} is not a folder. Move it away and try again")
    if nearest.stat().st_dev != staging.stat().st_dev:
        raise DownloadError(f"{nearest} is on another filesystem than {staging.parent}, so nothing can be moved there")
    for entry in download.makes:
        top = target / PurePosixPath(entry).parts[0]
        if os.path.lexists(top) and not is_present(target / entry):
            raise incomplete(top, target / entry)


def lines_digest(content: bytes) -> str:
    """The SHA-256 of a list's sorted lines. Neither their order nor their endings change what is read from it."""
    return hashlib.sha256(b"\n".join(sorted(filter(None, map(bytes.strip, content.splitlines()))))).hexdigest()


def _verify(download: Download, file: Path) -> None:
    algorithm, _, published = (download.checksum or "sha256:").partition(":")
    with file.open("rb") as content:
        if algorithm == "lines":
            found = lines_digest(content.read())
        else:
            found = hashlib.file_digest(content, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()
    if download.checksum is None:
        say(f"{download.name}: no checksum is published, so the content is unverified (received sha256:{found})")
    elif found != published.lower():
        raise _WrongFileError(f"wrong checksum: expected {download.checksum}, received {algorithm}:{found}")
