"""Bad input, and the matching of names as people type them."""

import difflib
import errno
import math
import re
from collections.abc import Iterable
from functools import lru_cache

FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
_MOST_WRONG = 0.4  # the share of a name's letters that a typo may affect
_LEAST_SHARED = 0.65  # of two names' letters; this tells foto and photo from delta and depth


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


@lru_cache(maxsize=4096)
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
    """The name that was most likely meant, if any is close."""
    distances = {name: _distance(_bare(typed)[:500], _bare(name)[:500]) for name in names}
    return min((name for name in distances if distances[name] < math.inf), key=distances.__getitem__, default=None)


def _distance(typed: str, name: str) -> float:
    """Infinite unless each piece of a key or a path is close, since a shared `recipe.` says nothing."""
    ours, theirs = re.split("[./]", typed), re.split("[./]", name)
    if len(ours) == len(theirs):
        return sum(map(_typos, ours, theirs))
    # Only an owner or a folder is missing, or the dot itself.
    return 0.5 if typed in (theirs[-1], "".join(theirs)) else math.inf


def _typos(typed: str, name: str) -> float:
    """How many letters are wrong, missing, extra or swapped; infinite if too many."""
    most = _MOST_WRONG * max(len(typed), len(name))
    if len(typed) >= 4 and name.startswith(typed):
        return min(len(name) - len(typed), most)
    if abs(len(typed) - len(name)) > most or difflib.SequenceMatcher(None, typed, name).ratio() < _LEAST_SHARED:
        return math.inf
    rows = [list(range(len(name) + 1))]
    for i, letter in enumerate(typed):
        row = [i + 1]
        for j, other in enumerate(name):
            count = min(row[j] + 1, rows[i][j + 1] + 1, rows[i][j] + (letter != other))
            swapped = i and j and (letter, typed[i - 1]) == (name[j - 1], other)
            row.append(min(count, rows[i - 1][j - 1] + 1) if swapped else count)
        rows.append(row)
    return rows[-1][-1] if rows[-1][-1] <= most else math.inf


def _bare(name: str) -> str:
    """Without leading zeros, so that table-2 suggests table-02 and not table-12."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", fold(name))
