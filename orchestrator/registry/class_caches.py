"""What planning remembers of a class. A notebook may change a user's class in place, so it must not outlast a load."""

from collections.abc import Callable
from functools import cache
from typing import ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")


class _Caches:
    """A decorator in place of `functools.cache`, for caches that are cleared together."""

    def __init__(self) -> None:
        self._clears: list[Callable[[], None]] = []

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        cached = cache(function)
        self._clears.append(cached.cache_clear)
        return cast("Callable[P, T]", cached)

    def clear(self) -> None:
        for clear in self._clears:
            clear()


class_cache = _Caches()  # for every function that takes a part's class
catalog_cache = _Caches()  # for every function that depends on which parts there are
