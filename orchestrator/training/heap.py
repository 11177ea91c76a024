"""Reusing a step's memory on a CPU, and giving it back after a run.

glibc gives a large tensor back to the system when it is freed. The next step then has every page of it found and
zeroed again.
"""

import ctypes
import platform
import weakref

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from malloc.h
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# The settings cannot be read. These are the ones that glibc moves towards by itself, as large blocks are freed.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**26}

_owners: set[int] = set()


def keep_freed_memory(owner: object) -> None:
    """For as long as `owner` lives."""
    if platform.libc_ver()[0] == "glibc":
        _owners.add(id(owner))
        _set(_KEEPING)
        weakref.finalize(owner, _release, id(owner))


def give_back_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _release(owner: int) -> None:
    _owners.discard(owner)
    if not _owners:
        _set(_USUAL)
        give_back_freed_memory()


def _set(settings: dict[int, int]) -> None:
    for option, value in settings.items():
        ctypes.CDLL(None).mallopt(option, value)
