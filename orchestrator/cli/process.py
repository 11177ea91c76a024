"""What the command, unlike a call from Python, may decide for its whole process."""

import errno
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from types import FrameType
from typing import Any, TextIO, cast

from sdgbench.orchestrator.support.host import signal_handlers_kept

_NO_READER = (errno.EPIPE, errno.EIO, errno.ECONNRESET)  # a closed pipe, a dropped terminal, a closed socket


@contextmanager
def stopping_as_on_ctrl_c() -> Iterator[None]:
    """SIGTERM and SIGHUP become SIGINT, on which a launch stops in good order."""
    with signal_handlers_kept():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background jobs start with it ignored
        signal.signal(signal.SIGTERM, _interrupt)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, _interrupt)
        blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])  # a Ray Job starts with it blocked
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _interrupt(number: int, frame: FrameType | None) -> None:
    # Both the shell and the kernel tell of a dropped terminal, and a second interrupt would cut the stop short.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.raise_signal(signal.SIGINT)


@contextmanager
def outliving_its_readers() -> Iterator[None]:
    """Output that nobody reads any more is dropped, so that `sdgbench run | head` trains to the end."""
    # A stream is None where the command was started with it closed.
    out, err = (stream and cast(TextIO, _Output(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        try:
            yield
        finally:
            print(end="", flush=True)


class _Output:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._dropping_unread():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._dropping_unread():
            self._stream.flush()

    @contextmanager
    def _dropping_unread(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _NO_READER:
                raise
            # Also for what is still in its buffer, which Python writes as it exits.
            with open(os.devnull, "w") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())
