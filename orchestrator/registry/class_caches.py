"""What planning remembers of a class. A notebook may change a user's class in place, so it must not outlast a load."""

from collections.abc import Callable
from functools import cache
from typing import ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")
_CLEARS: list[Callable[[], None]] = []


def class_cache(function: Callable[P, T]) -> Callable[P, T]:
    """In place of `functools.cache`, for every function that takes a part's class."""
    cached = cache(function)
    _CLEARS.append(cached.cache_clear)
    return cast("Callable[P, T]", cached)


def clear_class_caches() -> None:
    for clear in _CLEARS:
        clear()
