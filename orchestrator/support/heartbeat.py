"""Signs of life from long work, by which a slow trial is told from a stalled one."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[], None]] = ContextVar("listener", default=lambda: None)


def beat() -> None:
    _listener.get()()


@contextmanager
def listening(callback: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call back on this thread's beats, at most once in `seconds`."""
    due = time.monotonic() + seconds

    def throttled() -> None:
        nonlocal due
        if time.monotonic() >= due:
            callback()
            due = time.monotonic() + seconds

    token = _listener.set(throttled)
    try:
        yield
    finally:
        _listener.reset(token)
