"""Bad input, and the matching of names as people type them."""

import difflib
import errno
import re
from collections.abc import Iterable

FULL_DISK = (errno.ENOSPC, errno.EDQUOT)


class InputError(Exception):
    """Something the user can correct. Commands print the message and exit with status 2."""


class HaltError(Exception):
    """A launch cannot go on for now, and has lost nothing. Commands print the message and exit with status 1."""


class located:  # named as the function that it reads like; a generator would slow large grids down
    """Say where in the user's input an error arose."""

    def __init__(self, where: str) -> None:
        self._where = where

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, InputError):
            raise InputError(f"{self._where}: {error}") from None


def needs_extra(name: str) -> str:
    return f'the extra `{name}`: run pip install ".[{name}]" in a checkout of sdgbench'


def fold(name: str) -> str:
    """A name without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", name).casefold()


def choose(kind: str, typed: str, names: Iterable[str], advice: str = "") -> str:
    """The one of `names` that was typed, or an error that suggests the nearest."""
    names = list(dict.fromkeys(names))
    if typed in names:
        return typed
    same = [name for name in names if fold(name) == fold(typed)]
    if len(same) == 1:
        return same[0]
    message = f"unknown {kind} {typed!r}."
    if guess := nearest(typed, names):
        message += f" Did you mean {guess!r}?"
    message += f" {advice}" if advice else ""
    if 0 < len(names) <= 40:
        message += f" Choose from: {', '.join(names)}"
    raise InputError(message)


def nearest(typed: str, names: Iterable[str]) -> str | None:
    bare = {_bare(name): name for name in names}
    matches = difflib.get_close_matches(_bare(typed)[:500], bare, n=1, cutoff=0.4)
    return bare[matches[0]] if matches else None


def _bare(name: str) -> str:
    """Without leading zeros, so that table-2 suggests table-02 and not table-12."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", fold(name))
