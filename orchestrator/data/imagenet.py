"""ImageNet's validation images: in class folders, or as the archive unpacks them, with their labels in a file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sdgbench.orchestrator.data import lists
from sdgbench.orchestrator.data.folders import class_files, image_names
from sdgbench.orchestrator.data.images import ImageFiles
from sdgbench.orchestrator.errors import InputError

_CAFFE, _KAGGLE = "val.txt", "LOC_val_solution.csv"
_FIRST_LABELS = {"ILSVRC2012_val_00000001": 65, "ILSVRC2012_val_00000002": 970, "ILSVRC2012_val_00000003": 230}


def read_sorted(folder: Path, classes: Sequence[str]) -> ImageFiles:
    images = class_files(folder, classes)
    first = np.flatnonzero(np.strings.find(images.names, b"_val_0000000") >= 0)
    _refuse_other_order({images.path(int(index)).stem: int(images.labels[index]) for index in first}, folder)
    return images


def read_flat(folder: Path, top: Path, classes: Sequence[str]) -> ImageFiles:
    """The labels are looked for from `folder` up to `top`."""
    places = [place for place in (folder, *folder.parents) if place.is_relative_to(top)]
    listing = next((place / name for place in places for name in (_CAFFE, _KAGGLE) if (place / name).exists()), None)
    if listing is None:
        raise InputError(f"{folder} has no class folders, and there is no {_CAFFE} or {_KAGGLE} with its labels")
    labels = _caffe_labels(listing, classes) if listing.name == _CAFFE else _kaggle_labels(listing, classes)
    _refuse_other_order(labels, listing)
    found = sorted((labels[Path(name).stem], name) for name in image_names(folder) if Path(name).stem in labels)
    if not found:
        raise InputError(f"{listing} names none of the images in {folder}")
    return ImageFiles(np.array([label for label, _ in found]), folder, np.array([os.fsencode(n) for _, n in found]))


def _refuse_other_order(labels: Mapping[str, int], origin: Path) -> None:
    """The devkit numbers the same classes in another order, with which every score is at chance."""
    for name, official in _FIRST_LABELS.items():
        if labels.get(name, official) != official:
            raise InputError(
                f"{origin} gives {name} the label {labels[name]}, and not {official}. Labels must follow the sorted "
                "WordNet ids, and begin 65, 970, 230. The devkit numbers the classes in another order."
            )


def _caffe_labels(listing: Path, classes: Sequence[str]) -> dict[str, int]:
    labels = {}
    for where, path, label in lists.entries(listing):
        if label >= len(classes):
            raise InputError(f"{where}: labels must run from 0 to {len(classes) - 1}, in the order of the WordNet ids")
        labels[Path(path[-1]).stem] = label
    return labels


def _kaggle_labels(listing: Path, classes: Sequence[str]) -> dict[str, int]:
    places = {name: label for label, name in enumerate(classes)}
    labels = {}
    for where, line in list(lists.lines(listing))[1:]:
        image, _, boxes = line.partition(",")
        if (name := boxes.partition(" ")[0]) not in places:
            raise InputError(f"{where}: {name!r} is not one of ImageNet's classes")
        labels[image] = places[name]
    return labels
