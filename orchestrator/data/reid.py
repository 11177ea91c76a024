"""Market-1501 and GRID, whose file names give the person and the camera. Person 0 is a distractor."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from sdgbench.orchestrator.data.folders import image_names, needed_child
from sdgbench.orchestrator.data.images import AbsentError, ImageFiles, ImageSet
from sdgbench.orchestrator.errors import InputError

GRID_SPLITS = 10
_NAME = re.compile(r"(\d+)_c?(\d)[s_]")  # Market-1501's junk, person -1, does not match


def read_market(root: Path) -> dict[str, ImageSet]:
    return {
        "train": _renumbered(_people(root, "bounding_box_train")),
        "query": _people(root, "query"),
        "gallery": _people(root, "bounding_box_test"),
    }


def read_grid(root: Path) -> dict[str, ImageSet]:
    """Sets called `train/<split>`, `query/<split>` and `gallery/<split>`."""
    everyone = _people(root, "probe", "gallery")
    probe = np.strings.startswith(everyone.names, os.fsencode(f"{needed_child(root, 'probe').name}/"))
    sets: dict[str, ImageSet] = {}
    for split, people in enumerate(_training_people(root / "features_and_partitions.mat")):
        trains = np.isin(everyone.labels, people)
        for name, chosen in {"train": trains, "query": ~trains & probe, "gallery": ~trains & ~probe}.items():
            if not chosen.any():
                raise InputError(f"split {split} of {root} has no {name} images")
            images = everyone.subset(np.flatnonzero(chosen))
            sets[f"{name}/{split}"] = _renumbered(images) if name == "train" else images
    return sets


def _people(root: Path, *folders: str) -> ImageFiles:
    found = [
        (int(match[1]), int(match[2]), os.fsencode(f"{folder.name}/{name}"))
        for folder in (needed_child(root, name) for name in folders)
        for name in sorted(image_names(folder))
        if (match := _NAME.match(name))
    ]
    if not found:
        raise AbsentError(f"{root / folders[0]} has no images named by person and camera")
    people, cameras, names = map(np.array, zip(*found, strict=True))
    return ImageFiles(people, root, names, cameras=cameras)


def _renumbered(images: ImageFiles) -> ImageFiles:
    return replace(images, labels=np.unique(images.labels, return_inverse=True)[1])


def _training_people(path: Path) -> list[list[int]]:
    from scipy.io import loadmat

    try:
        splits = loadmat(path, variable_names=["trainIdxAll"])["trainIdxAll"]
        return [splits[0][split][0][0][2][0].tolist() for split in range(GRID_SPLITS)]
    except Exception as error:  # SciPy's errors for a damaged file share no class
        raise InputError(f"cannot read GRID's ten splits from {path}: {error!r}") from None
