"""Finding folders whatever a toolkit calls them, and reading `<class>/<image>` trees."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from sdgbench.orchestrator.data.images import AbsentError, ImageFiles, Numbers, packed
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.console import counted

_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm")

Spelling = Callable[[str], str]  # maps the names that mean the same to one


@lru_cache(maxsize=4096)  # a list names its few classes once for each image
def bare(name: str) -> str:
    """A name without its letter case and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold() or name


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not _is_hidden(path.name) and path.is_dir())


def child(folder: Path, *names: str, marks: Sequence[str] = ()) -> Path | None:
    """The subfolder with the earliest of the names, whatever its case and punctuation.

    Among several of that name, one is preferred that holds any of `marks`, the patterns of the original's files.
    """
    present = subfolders(folder)
    for name in names:
        if found := [path for path in present if bare(path.name) == bare(name)]:
            originals = [path for path in found if len(found) > 1 and any(any(path.glob(mark)) for mark in marks)]
            return _only(originals or found, name)
    return None


def inside(folder: Path, *names: str) -> Path:
    """Step into a subfolder that only some toolkits have."""
    return child(folder, *names) or folder


def dataset_folder(data: Path, *names: str, marks: Sequence[str] = ()) -> Path:
    """A dataset's folder in `--data`, or `--data` itself if that is the one. Name the original first."""
    found = child(data, *names, marks=marks) or (data if bare(data.name) in map(bare, names) else None)
    if found is None:
        raise AbsentError(f"{data} has no folder {' or '.join(names)}")
    return found


def needed_child(folder: Path, *names: str) -> Path:
    found = child(folder, *names)
    if found is None:
        raise AbsentError(f"{folder} has no folder {' or '.join(names)}")
    return found


def class_folders(folder: Path, spelling: Spelling = bare) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in subfolders(folder):
        if found.setdefault(spelling(path.name), path) != path:
            _only([found[spelling(path.name)], path], path.name)
    return found


def image_names(folder: Path) -> Iterator[str]:
    """The images in and below a folder, as paths relative to it."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if _is_hidden(entry.name):
                continue
            if entry.is_dir():
                yield from (f"{entry.name}/{name}" for name in image_names(Path(entry)))
            elif entry.name.lower().endswith(_SUFFIXES):
                yield entry.name


def class_files(
    root: Path, classes: Sequence[str], spelling: Spelling = bare, parts: Sequence[Path] = ()
) -> ImageFiles:
    """The images in the class folders of `root`, or of its `parts`, labelled by the class's place in `classes`.

    They are sorted by label and name, so that neither the disk's order nor the layout changes a result.
    """
    trees = [class_folders(part, spelling) for part in parts or [root]]
    by_class = []
    for name in counted(classes, f"Indexing the classes of {root}", len(classes)):
        folders = [tree[spelling(name)] for tree in trees if spelling(name) in tree]
        prefixes = {folder: folder.relative_to(root).as_posix() for folder in folders}
        files = sorted((file, prefixes[folder]) for folder in folders for file in image_names(folder))
        by_class.append(packed([os.fsencode(f"{prefix}/{file}") for file, prefix in files]))
    labels = np.repeat(np.arange(len(classes)), [len(names) for names in by_class])
    if not len(labels):
        raise AbsentError(f"{root} has no images in class folders such as {classes[0]}")
    return ImageFiles(labels, root, np.concatenate(by_class))


def refuse_missing_classes(images: ImageFiles, classes: Sequence[str], expected: Sequence[str]) -> None:
    present = {classes[label] for label in np.unique(images.labels)}
    if missing := [name for name in expected if name not in present]:
        raise InputError(f"{images.root} has no images of the class {', '.join(map(repr, missing[:10]))}")


def split_90_10(images: ImageFiles) -> tuple[Numbers, Numbers]:
    """Training and validation images: the last tenth of each class, rounded up, validates."""
    _, starts, classes, sizes = np.unique(images.labels, return_index=True, return_inverse=True, return_counts=True)
    trains = np.arange(len(images)) - starts[classes] < np.maximum(sizes * 9 // 10, 1)[classes]
    if trains.all():
        raise InputError(f"{images.root} has one image of each class, which leaves none to validate on")
    return np.flatnonzero(trains), np.flatnonzero(~trains)


def _only(found: list[Path], name: str) -> Path | None:
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} could both be {name!r}. Rename or remove one.")
    return found[0] if found else None


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
