"""Keeping what an attempt at a run prints."""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import UTC, datetime
from typing import Any, TextIO, cast

from sdgbench.orchestrator.training.events import Printed

_KEPT = 200_000  # bytes, from the end
_PAUSE_SECONDS, _BYTES_A_SECOND = 2, 2000  # each event holds the whole text, so a long one is told less often


class Output:
    def __init__(self, folder: str | None = None, label: str = "") -> None:
        """A process that crashes leaves its file in `folder`."""
        self._name = f"{datetime.now(UTC):%Y-%m-%d_%H-%M-%S.%f}{label}"
        self._file = tempfile.NamedTemporaryFile("ab+", 0, prefix="sdgbench-output-", dir=folder)  # noqa: SIM115
        self._told, self._due = 0, 0.0

    def close(self) -> None:
        self._file.close()

    def news(self, is_last: bool = False) -> list[Printed]:
        size = os.fstat(self._file.fileno()).st_size
        if size == self._told or (time.monotonic() < self._due and not is_last):
            return []
        dropped = max(size - _KEPT, 0)
        text = os.pread(self._file.fileno(), size - dropped, dropped)
        self._told, self._due = size, time.monotonic() + _PAUSE_SECONDS + len(text) / _BYTES_A_SECOND
        return [Printed(self._name, f"[The first {dropped:,} bytes were dropped.]\n".encode() * bool(dropped) + text)]

    @contextmanager
    def taking_all(self) -> Iterator[None]:
        """Whatever this process writes, also from compiled code and from loggers that were set up earlier."""
        with ExitStack() as restore:
            for number, stream in ((1, sys.stdout), (2, sys.stderr)):
                stream.flush()
                restore.callback(os.close, saved := os.dup(number))
                restore.callback(os.dup2, saved, number)
                restore.callback(stream.flush)
                os.dup2(self._file.fileno(), number)
            yield

    @contextmanager
    def copying(self) -> Iterator[None]:
        """What this thread prints, which still reaches the terminal."""
        out, err = (stream and cast(TextIO, _Copied(stream, self._file)) for stream in (sys.stdout, sys.stderr))
        with redirect_stdout(out), redirect_stderr(err):
            yield


class _Copied:
    def __init__(self, stream: TextIO, copy: Any) -> None:
        self._stream, self._copy, self._thread = stream, copy, threading.current_thread()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        # A logger may keep this stream after the attempt has ended.
        if threading.current_thread() is self._thread and not self._copy.closed:
            with suppress(OSError):  # a full disk must not turn `print` into an error
                self._copy.write(text.encode(errors="replace"))
        return self._stream.write(text)
