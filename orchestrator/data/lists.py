"""Text files that list an image and its label on each line."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from sdgbench.orchestrator.data.folders import bare
from sdgbench.orchestrator.data.images import ImageFiles, Numbers
from sdgbench.orchestrator.errors import InputError

_ENTRY = re.compile(r"(.*\S)\s+([0-9]+)")


def lines(listing: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after the place to name in an error."""
    try:
        text = listing.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {listing}: {error}") from None
    name = str(listing)
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if line:
            yield f"{name}, line {number}", line


def entries(listing: Path) -> Iterator[tuple[str, list[str], int]]:
    """For each `<path> <label>` line: its place, the parts of the path, which may hold spaces, and the label."""
    for where, line in lines(listing):
        entry = _ENTRY.fullmatch(line)
        if entry is None:
            raise InputError(f"{where}: expected an image's path and its label, not {line!r}")
        yield where, entry[1].replace("\\", "/").split("/"), int(entry[2])


def listed(listing: Path, present: ImageFiles, first_label: int, optional: Collection[str] = ()) -> Numbers:
    """The places in `present` of the listed images, whose labels must agree with their folders.

    Only files whose names are `optional` may be missing.
    """
    places = {_class_and_file(os.fsdecode(name).split("/")): place for place, name in enumerate(present.names)}
    chosen = []
    for where, path, label in entries(listing):
        place = places.get(_class_and_file(path))
        if place is None and path[-1] in optional:
            continue
        if place is None:
            raise InputError(f"{where}: the image {'/'.join(path[-2:])} is missing")
        if label != present.labels[place] + first_label:
            raise InputError(f"{where}: {path[-2]} has the label {present.labels[place] + first_label}, not {label}")
        chosen.append(place)
    if not chosen:
        raise InputError(f"{listing} lists no images")
    return np.unique(chosen)


def refuse_overlap(present: ImageFiles, train: Numbers, val: Numbers) -> None:
    if len(shared := np.intersect1d(train, val)):
        raise InputError(f"{present.path(shared[0])} is in both the training and the validation list")


def _class_and_file(path: list[str]) -> tuple[str, str]:
    return bare("".join(path[-2:-1])), path[-1]
