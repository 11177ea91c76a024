"""Reading `<domain>/<class>/<image>` trees, and the lists that split them."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from orchestrator.data.images import ImageSet
from orchestrator.errors import InputError, fold

_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}

Labelled = list[tuple[int, Path]]  # sorted, so that the order on disk or in a list never changes a result


def child(folder: Path, name: str) -> Path | None:
    """The entry of `folder` called `name`, whatever its case and punctuation."""
    found = sorted(path for path in folder.iterdir() if fold(path.name) == fold(name)) if folder.is_dir() else []
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} could both be {name!r}. Rename or remove one.")
    return found[0] if found else None


def class_files(domain: Path, classes: Sequence[str]) -> Labelled:
    """Every image of a domain, labelled by its folder's place in `classes`."""
    labelled: Labelled = []
    for label, name in enumerate(classes):
        folder = child(domain, name)
        files = [path for path in folder.iterdir() if _is_image(path)] if folder and folder.is_dir() else []
        if not files:
            raise InputError(f"{domain} has no images of the class {name!r}")
        labelled += [(label, path) for path in sorted(files)]
    return labelled


def listed_files(listing: Path, present: Labelled, first_label: int) -> Labelled:
    """The images of `present` that a list of `<path> <label>` lines names."""
    by_name = {(fold(path.parent.name), path.name): (label, path) for label, path in present}
    try:
        lines = listing.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {listing}: {error}") from None
    listed = set()
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        entry = re.fullmatch(r"(?:.*[/\\])?([^/\\]+)[/\\]([^/\\]+?)\s+(\d+)", line.strip())
        if entry is None:
            raise InputError(f"{listing}, line {number}: expected an image's path and its label, not {line!r}")
        found = by_name.get((fold(entry[1]), entry[2]))
        if found is None:
            raise InputError(f"{listing}, line {number}: the image {entry[1]}/{entry[2]} is missing")
        if int(entry[3]) != found[0] + first_label:
            raise InputError(
                f"{listing}, line {number}: {entry[1]} has the label {found[0] + first_label}, not {entry[3]}"
            )
        listed.add(found)
    if not listed:
        raise InputError(f"{listing} lists no images")
    return sorted(listed)


def split_90_10(present: Labelled) -> tuple[Labelled, Labelled]:
    """Training and validation images: the last tenth of each class, rounded up, validates."""
    train: Labelled = []
    val: Labelled = []
    for _, group in groupby(present, key=lambda item: item[0]):
        files = list(group)
        cut = len(files) * 9 // 10
        train += files[:cut]
        val += files[cut:]
    return train, val


def image_set(labelled: Iterable[tuple[int, Path]]) -> ImageSet:
    items = sorted(labelled)
    return ImageSet([path for _, path in items], [label for label, _ in items])


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
