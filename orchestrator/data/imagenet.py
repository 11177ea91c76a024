"""ImageNet's validation images as the archive unpacks them: in one folder, with their labels in a file."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sdgbench.orchestrator.data import lists
from sdgbench.orchestrator.data.folders import image_names
from sdgbench.orchestrator.data.images import ImageFiles
from sdgbench.orchestrator.errors import InputError

_CAFFE, _KAGGLE = "val.txt", "LOC_val_solution.csv"


def read_flat(folder: Path, top: Path, classes: Sequence[str]) -> ImageFiles:
    """The labels are looked for from `folder` up to `top`."""
    places = [place for place in (folder, *folder.parents) if place.is_relative_to(top)]
    listing = next((place / name for place in places for name in (_CAFFE, _KAGGLE) if (place / name).exists()), None)
    if listing is None:
        raise InputError(f"{folder} has no class folders, and there is no {_CAFFE} or {_KAGGLE} with its labels")
    labels = _caffe_labels(listing, classes) if listing.name == _CAFFE else _kaggle_labels(listing, classes)
    found = sorted((labels[Path(name).stem], name) for name in image_names(folder) if Path(name).stem in labels)
    if not found:
        raise InputError(f"{listing} names none of the images in {folder}")
    return ImageFiles(np.array([label for label, _ in found]), folder, np.array([os.fsencode(n) for _, n in found]))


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
