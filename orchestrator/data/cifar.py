"""CIFAR's pickled batches and CIFAR-C's arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sdgbench.orchestrator.data.images import AbsentError, ImageArray, Numbers
from sdgbench.orchestrator.data.pickles import load_arrays
from sdgbench.orchestrator.errors import InputError


def read_batches(paths: Sequence[Path], label_key: str, classes: int) -> ImageArray:
    pixels, labels = [], []
    for path in paths:
        try:
            batch = load_arrays(path)
            labels.append(_checked(np.asarray(batch[label_key]), classes))
            # A row holds three colour planes.
            pixels.append(batch["data"].astype(np.uint8, casting="no").reshape(len(labels[-1]), 3, 32, 32))
        except Exception as error:  # a damaged pickle can raise anything
            raise InputError(f"cannot read the CIFAR batch {path}: {error!r}") from None
    return ImageArray(np.concatenate(labels), np.concatenate(pixels).transpose(0, 2, 3, 1))


def read_corrupted(folder: Path, corruptions: Sequence[str], classes: int) -> dict[str, ImageArray]:
    """Sets called `<corruption>/<severity>`. Each file stacks the five severities."""
    if lacking := [f"{name}.npy" for name in ["labels", *corruptions] if not (folder / f"{name}.npy").exists()]:
        raise AbsentError(f"{folder} lacks {', '.join(lacking)}")
    sets = {}
    path = folder / "labels.npy"
    try:
        labels = _checked(np.load(path), classes)
        for name in corruptions:
            path = folder / f"{name}.npy"
            pixels = np.load(path, mmap_mode="r")
            count = len(pixels) // 5
            if (
                pixels.dtype != np.uint8
                or pixels.shape != (5 * count, 32, 32, 3)
                or len(labels) not in (count, 5 * count)
            ):
                raise ValueError(
                    f"{pixels.dtype} of shape {pixels.shape} is not five severities for {len(labels)} labels"
                )
            for severity in range(5):
                rows = slice(severity * count, (severity + 1) * count)
                sets[f"{name}/{severity + 1}"] = ImageArray(
                    labels if len(labels) == count else labels[rows], pixels[rows]
                )
    except (ValueError, EOFError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    return sets


def _checked(labels: np.ndarray[Any, Any], classes: int) -> Numbers:
    if labels.ndim != 1 or not 0 <= labels.min() <= labels.max() < classes:
        raise ValueError(f"labels must lie between 0 and {classes - 1}")
    return labels.astype(np.int64)
