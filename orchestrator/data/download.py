"""Fetching data from a public address.

A download is received, verified and unpacked in a hidden folder, and its entries get their real names only when they
are complete. Nothing that was already there is changed.
"""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from rich.console import Console
from rich.filesize import decimal
from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

from sdgbench.orchestrator.console import say
from sdgbench.orchestrator.data.staging import incomplete, is_present, move_into_place, staging_folder
from sdgbench.orchestrator.data.unpack import UnpackError, is_archive, unpack

_TIMEOUT = 60.0  # seconds of silence, not of the whole transfer
_CHUNK = 1 << 18
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|\?xml|html|head|body|meta|script|title)", re.IGNORECASE)


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str | None  # "md5:..." or "sha256:...", or None where none is published
    size: int | None  # in bytes
    into: str  # the folder, relative to --data, that receives the file or the archive's top-level entries
    makes: tuple[str, ...] = ()  # paths under `into` that show an archive has been unpacked

    @property
    def name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path).name


class DownloadError(Exception):
    """A download failed and left nothing behind. The message gives the address and the cause."""


def is_fetched(download: Download, data: Path) -> bool:
    """Whether everything the download makes is there. Always false for an archive that does not say what it makes."""
    entries = download.makes if is_archive(download.name) else (download.name,)
    return bool(entries) and all(is_present(data / download.into / entry) for entry in entries)


def fetch(download: Download, data: Path) -> None:
    """Put the download under `data`, unless it is there already. Calls that share `data` take turns."""
    target = data / download.into
    try:
        with staging_folder(data) as staging:
            if is_fetched(download, data):
                say(f"{download.name}: keeping what is already in {target}")
                return
            _check_target(download, target, staging)
            ready = staging / "ready"
            ready.mkdir()
            file = (staging if is_archive(download.name) else ready) / download.name
            _receive(download, file)
            if is_archive(download.name):
                say(f"{download.name}: unpacking")
                unpack(file, ready)
                file.unlink()
                if missing := [entry for entry in download.makes if not is_present(ready / entry)]:
                    raise DownloadError(f"the archive does not contain {missing[0]}")
            move_into_place(ready, target)
    except (DownloadError, UnpackError, HTTPException, OSError) as error:
        raise DownloadError(f"{download.url}: {_cause(error)}") from error
    say(f"{download.name}: done, in {target}")


def _cause(error: object) -> str:
    if isinstance(error, HTTPError):
        error.close()
        return f"the server answered {error.code} {error.reason}"
    if isinstance(error, URLError):
        return f"cannot connect: {_cause(error.reason)}"
    if isinstance(error, TimeoutError):
        return f"no answer for {_TIMEOUT:g} seconds"
    if isinstance(error, HTTPException):
        return f"the transfer broke off: {error!r}"
    return str(error)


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


def _receive(download: Download, file: Path) -> None:
    algorithm, _, published = (download.checksum or "sha256:").partition(":")
    digest = hashlib.new(algorithm, usedforsecurity=False)
    _check_space(download.size, file)
    say(f"{download.name}: downloading {download.url}")
    with urlopen(Request(download.url, headers={"User-Agent": "sdgbench"}), timeout=_TIMEOUT) as response:
        chunk = response.read(_CHUNK)
        if _WEB_PAGE.match(chunk):
            raise DownloadError("the server sent an HTML page in place of the file. It may have moved or need a login")
        length = response.headers.get("Content-Length", "").strip()
        announced = int(length) if length.isdecimal() else None
        if download.size is None:
            _check_space(announced, file)
        elif announced not in (None, download.size):
            raise DownloadError(f"the server offers {announced:,} bytes, but the file should have {download.size:,}")
        size = download.size or announced
        received = 0
        with file.open("wb") as output, _progress(download.name, size) as show:
            while chunk:
                received += len(chunk)
                if size is not None and received > size:
                    raise DownloadError(f"the server sent more than the expected {size:,} bytes")
                output.write(chunk)
                digest.update(chunk)
                show(received)
                chunk = response.read(_CHUNK)
    if size is not None and received < size:
        raise DownloadError(f"the transfer broke off after {received:,} of {size:,} bytes")
    if not received:
        raise DownloadError("the server sent an empty file")
    found = digest.hexdigest()
    if download.checksum is None:
        say(f"{download.name}: no checksum is published, so the content is unverified (received sha256:{found})")
    elif found != published.lower():
        raise DownloadError(f"wrong checksum: expected {download.checksum}, received {algorithm}:{found}")


def _check_space(size: int | None, file: Path) -> None:
    if size is None:
        return
    # An archive and its content exist side by side, and images hardly compress.
    needed = 2 * size if is_archive(file.name) else size
    free = shutil.disk_usage(file.parent).free
    if free < needed:
        raise DownloadError(f"not enough disk space: about {decimal(needed)} needed, {decimal(free)} free")


@contextmanager
def _progress(name: str, size: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the bytes received so far."""
    if sys.stderr.isatty():
        columns = (*Progress.get_default_columns(), DownloadColumn(), TransferSpeedColumn())
        with Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task(name, total=size)
            yield lambda received: bar.update(task, completed=received)
        return
    step = max(size // 4, 1) if size else 10**8
    shown = 0

    def show(received: int) -> None:
        nonlocal shown
        if received // step > shown:
            shown = received // step
            say(f"{name}: {decimal(received)}" + (f" of {decimal(size)}" if size else ""))

    yield show
