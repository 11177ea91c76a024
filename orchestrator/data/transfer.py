"""Receiving one file over HTTP, with retries, and from where an earlier transfer of it ended."""

import hashlib
import re
import shutil
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.message import Message
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from rich.filesize import decimal

from sdgbench.orchestrator.data.unpack import is_archive
from sdgbench.orchestrator.support.console import say

_TIMEOUT = 60.0  # seconds of silence, not of the whole transfer
_PAUSES = (1.0, 4.0, 15.0, 30.0, 60.0)  # before each further attempt that follows no progress
_LONGEST_PAUSE = 300  # that a server may ask for
_BUSY = (408, 429, 500, 502, 503, 504)
_CHUNK = 1 << 18
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|\?xml|html|head|body|meta|script|title)", re.IGNORECASE)


class DownloadError(Exception):
    """A download failed, and changed no dataset. The message gives the address and the cause."""


class _BrokeOffError(DownloadError):
    """Worth another attempt."""


class Transfer:
    """Into `file`, which can be resumed only beside the server's name for that version of it: its validator."""

    def __init__(self, url: str, name: str, size: int | None, folder: Path) -> None:
        self._url, self._name, self._size = url, name, size
        self.file = folder / f"{hashlib.sha256(url.encode()).hexdigest()[:8]}-{name}"
        self._validator = folder / f"{self.file.name}.validator"
        self._has_answered = False

    @property
    def kept(self) -> int:
        """The bytes that the next attempt need not ask for."""
        return self.file.stat().st_size if self.file.exists() and self._validator.exists() else 0

    def discard(self) -> None:
        self._validator.unlink(missing_ok=True)
        self.file.unlink(missing_ok=True)
        with suppress(OSError):
            self.file.parent.rmdir()

    def complete(self) -> None:
        self.file.parent.mkdir(exist_ok=True)
        self._check_space(self._size)
        say(f"{self._name}: downloading {self._url}" + (f", from {decimal(self.kept)} on" if self.kept else ""))
        furthest, failures = self.kept, 0
        while True:
            try:
                return self._attempt()
            except (_BrokeOffError, URLError, HTTPException, ConnectionError, TimeoutError, ssl.SSLError) as error:
                if self.kept > furthest:
                    furthest, failures = self.kept, 0
                if failures == len(_PAUSES) or not self._may_pass(error):
                    raise
                pause = max(_PAUSES[failures], _asked_pause(error))
                say(f"{self._name}: {cause(error)}. Trying again in {pause:g} s.")
                time.sleep(pause)
                failures += 1

    def _may_pass(self, error: Exception) -> bool:
        if isinstance(error, HTTPError):
            return error.code in _BUSY
        # A machine that is offline should not wait minutes for each file to learn that.
        return self._has_answered or not isinstance(error, URLError) or isinstance(error.reason, ConnectionResetError)

    def _attempt(self) -> None:
        # One byte is asked for again, so that a file which is already whole needs no case of its own.
        start, headers = max(self.kept - 1, 0), {"User-Agent": "sdgbench"}
        if start:
            headers |= {"Range": f"bytes={start}-", "If-Range": self._validator.read_text()}
        try:
            response = urlopen(Request(self._url, headers=headers), timeout=_TIMEOUT)
        except HTTPError as error:
            self._has_answered = True
            if start and error.code == 416:
                error.close()
                raise self._starting_anew() from None
            raise
        self._has_answered = True
        with response:
            if response.status != 206:  # the file has changed, or the server sends no parts
                length = response.headers.get("Content-Length", "").strip()
                return self._write(response, 0, int(length) if length.isdecimal() else None)
            part = re.fullmatch(rf"bytes {start}-\d+/(\d+)", response.headers.get("Content-Range", "").strip())
            # Some servers heed Range and not If-Range.
            if not part or (start and _validator(response.headers) not in (None, headers["If-Range"])):
                raise self._starting_anew()
            return self._write(response, start, int(part[1]))

    def _starting_anew(self) -> _BrokeOffError:
        self._validator.unlink(missing_ok=True)
        return _BrokeOffError("the server cannot go on where the transfer ended")

    def _write(self, response: HTTPResponse, received: int, announced: int | None) -> None:
        chunk = response.read(_CHUNK)
        if not received and _WEB_PAGE.match(chunk):
            raise DownloadError("the server sent an HTML page in place of the file. It may have moved or need a login")
        if self._size is None:
            self._check_space(announced)
        elif announced not in (None, self._size):
            raise DownloadError(f"the server offers {announced:,} bytes, but the file should have {self._size:,}")
        size = self._size or announced
        if not received:
            # In this order, no kill leaves one version's bytes under another's validator.
            self._validator.unlink(missing_ok=True)
            self.file.write_bytes(b"")
            if validator := _validator(response.headers):
                self._validator.write_text(validator)
        with self.file.open("r+b") as output, _progress(self._name, size, received) as show:
            output.truncate(output.seek(received))
            while chunk:
                received += len(chunk)
                if size is not None and received > size:
                    self._validator.unlink(missing_ok=True)
                    raise DownloadError(f"the server sent more than the expected {size:,} bytes")
                output.write(chunk)
                show(received)
                chunk = response.read(_CHUNK)
        if size is not None and received < size:
            raise _BrokeOffError(f"the transfer broke off after {received:,} of {size:,} bytes")
        if not received:
            raise DownloadError("the server sent an empty file")

    def _check_space(self, size: int | None) -> None:
        if size is None:
            return
        # An archive and its content exist side by side, and images hardly compress.
        needed = (2 * size if is_archive(self._name) else size) - self.kept
        free = shutil.disk_usage(self.file.parent).free
        if free < needed:
            raise DownloadError(f"not enough disk space: about {decimal(needed)} needed, {decimal(free)} free")


def cause(error: object) -> str:
    if isinstance(error, HTTPError):
        error.close()
        return f"the server answered {error.code} {error.reason}"
    if isinstance(error, URLError):
        return f"cannot connect: {cause(error.reason)}"
    if isinstance(error, TimeoutError):
        return f"no answer for {_TIMEOUT:g} seconds"
    if isinstance(error, HTTPException):
        return f"the transfer broke off: {error!r}"
    return str(error)


def _validator(headers: Message) -> str | None:
    """If-Range takes no weak ETag."""
    etag = headers.get("ETag", "")
    return etag if etag.startswith('"') else headers.get("Last-Modified")


def _asked_pause(error: Exception) -> int:
    asked = error.headers.get("Retry-After", "").strip() if isinstance(error, HTTPError) else ""
    return min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else 0


@contextmanager
def _progress(name: str, size: int | None, start: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the bytes received so far."""
    if sys.stderr.isatty():
        from rich.console import Console  # every launch imports this file, and few download
        from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

        columns = (*Progress.get_default_columns(), DownloadColumn(), TransferSpeedColumn())
        with Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task(name, total=size, completed=start)
            yield lambda received: bar.update(task, completed=received)
        return
    step = max(size // 4, 1) if size else 10**8
    shown = start // step

    def show(received: int) -> None:
        nonlocal shown
        if received // step > shown:
            shown = received // step
            say(f"{name}: {decimal(received)}" + (f" of {decimal(size)}" if size else ""))

    yield show
