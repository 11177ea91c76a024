"""Leaving the host, the script or notebook that calls us, as it was.

We and our libraries change settings of the whole process. Each call from Python puts them back when it ends.
"""

import faulthandler
import logging
import os
import random
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path


@contextmanager
def left_as_it_was() -> Iterator[None]:
    """Its logging, environment, warning filters, working directory, signal handlers and `random`."""
    with signal_handlers_kept():
        _CALLS.begin()
        try:
            yield
        finally:
            _CALLS.end()


@contextmanager
def signal_handlers_kept() -> Iterator[None]:
    """Only the main thread can change them. One that was not installed from Python cannot be put back."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals() if is_main}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)


def set_log_level(name: str, level: int) -> None:
    """Until the call ends, also for a logger that a library has made since it began."""
    logger = logging.getLogger(name)
    if logger.level != level:
        _CALLS.keep(logger)
        logger.setLevel(level)


def set_attribute(owner: object, name: str, value: object) -> None:
    """Until the call ends. For a library that takes too long to import for every call to save its settings."""
    _CALLS.undo_at_end(partial(setattr, owner, name, getattr(owner, name)))
    setattr(owner, name, value)


def set_environment(variables: Mapping[str, str]) -> None:
    """Writes only what differs, since `setenv` is not safe while another thread reads the environment."""
    os.environ.update({name: value for name, value in variables.items() if os.environ.get(name) != value})


class _Calls:
    """Calls overlap when one thread reads a store that another fills. The first one saves, and the last restores."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._count = 0
        self._restore = ExitStack()

    def begin(self) -> None:
        with self._lock:
            if not self._count:
                self._restore = _saved()
            self._count += 1

    def keep(self, logger: logging.Logger) -> None:
        with self._lock:
            if self._count:
                self._restore.enter_context(_logger_kept(logger))

    def undo_at_end(self, undo: Callable[[], object]) -> None:
        with self._lock:
            if self._count:
                self._restore.callback(undo)

    def end(self) -> None:
        with self._lock:
            self._count -= 1
            if not self._count:
                self._restore.close()


_CALLS = _Calls()


def _saved() -> ExitStack:
    """A logger that does not exist yet stays as its library sets it up."""
    with ExitStack() as restore:
        restore.callback(_return_to, Path.cwd())
        restore.callback(_restore_environment, dict(os.environ))
        restore.callback(random.setstate, random.getstate())
        restore.callback(setattr, sys, "excepthook", sys.excepthook)
        restore.callback(logging.setLogRecordFactory, logging.getLogRecordFactory())
        if not faulthandler.is_enabled():
            restore.callback(faulthandler.disable)
        restore.enter_context(warnings.catch_warnings())
        for logger in [logging.root, *logging.root.manager.loggerDict.values()]:
            if isinstance(logger, logging.Logger):
                restore.enter_context(_logger_kept(logger))
        return restore.pop_all()


@contextmanager
def _logger_kept(logger: logging.Logger) -> Iterator[None]:
    level, rest = logger.level, (logger.handlers[:], logger.filters[:], logger.propagate, logger.disabled)
    try:
        yield
    finally:
        logger.handlers, logger.filters, logger.propagate, logger.disabled = rest
        if logger.level != level:  # setting one clears the cache of every logger
            logger.setLevel(level)


def _return_to(folder: Path) -> None:
    if folder.is_dir():
        os.chdir(folder)


def _restore_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    set_environment(variables)
