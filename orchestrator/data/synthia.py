"""SYNTHIA's video sequences: the left front camera's frames, each with a label image of the same number."""

import io
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sdgbench.orchestrator.data import folders
from sdgbench.orchestrator.data.images import AbsentError, ImageFiles, decoding
from sdgbench.orchestrator.errors import InputError

CLASSES = (
    *("void", "sky", "building", "road", "sidewalk", "fence", "vegetation", "pole", "car", "traffic sign"),
    *("pedestrian", "bicycle", "lane marking", "traffic light"),
)
VOID = 0

# The ids 13 and 14 are reserved, and 15 is the traffic light.
_CLASS_OF_ID = np.array([*range(13), VOID, VOID, 13], np.uint8)
_READ_WHOLE = "L", "RGB", "RGBA", "I;16B"  # Pillow's raw modes
_SWAPPED = {"RGB;16B": "RGB;16L", "RGBA;16B": "RGBA;16L"}
_CAMERA = "Stereo_Left", "Omni_F"
_WRAPPERS = {"synthia", "synthiaseq", "synthiaseqs", "synthiasequences", "synthiavideosequences"}


@dataclass(frozen=True, eq=False)
class LabelFiles(ImageFiles):
    """PNGs of 16 bits a channel, with the class's id in the first."""

    is_mask = True

    def open(self, index: int) -> Image.Image:
        path = self.path(index)
        with decoding(path, "label image"):
            ids = _first_channel(self.read(index))
        largest = int(ids.max())
        if largest >= len(_CLASS_OF_ID):
            raise InputError(f"the label image {path} holds the id {largest}, and those of SYNTHIA-SEQS end at 15")
        if largest == 0 and ids.dtype == np.uint8:
            raise InputError(f"the label image {path} has 8 bits and is all void, as a 16-bit one is once converted")
        return Image.fromarray(_CLASS_OF_ID[ids])

    @cached_property
    def cache_key(self) -> str:
        """Not that of the same files read as colours."""
        return f"ids{super().cache_key}"


def sequence_folder(data: Path, name: str) -> Path:
    """A sequence such as SYNTHIA-SEQS-01-DAWN, in `--data` or in a folder for all of them."""
    places = [data, *(folder for folder in folders.subfolders(data) if folders.bare(folder.name) in _WRAPPERS)]
    found = [folder for place in places if (folder := folders.child(place, name))]
    if not found:
        raise AbsentError(f"{data} has no folder synthia/{name}")
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} could both be {name!r}. Rename or remove one.")
    return folders.inside(found[0], name)


def read_sequence(root: Path, count: int) -> ImageFiles:
    """A fixed sample of at most `count` frames, in order and with their masks."""
    frames, labels = _numbered(root, "RGB", *_CAMERA), _numbered(root, "GT", "LABELS", *_CAMERA)
    if not frames and not labels:
        raise AbsentError(f"{root} has no frames in RGB/{'/'.join(_CAMERA)}")
    for own, others, lacking in ((frames, labels, "label image in GT/LABELS"), (labels, frames, "frame in RGB")):
        if alone := sorted(own.keys() - others.keys()):
            more = f", nor have {len(alone) - 1} more" if len(alone) > 1 else ""
            raise InputError(f"{root / own[alone[0]]} has no {lacking}/{'/'.join(_CAMERA)}{more}")
    frame_names, label_names = (np.array([os.fsencode(files[n]) for n in sorted(files)]) for files in (frames, labels))
    zeros = np.zeros(len(frames), np.int64)
    masks = LabelFiles(zeros, root, label_names).sample(count)
    images = ImageFiles(zeros, root, frame_names).sample(count)
    for index in range(len(images)):
        _refuse_other_size(images.path(index), masks.path(index))
    return ImageFiles(images.labels, root, images.names, masks=masks)


def _first_channel(content: bytes) -> NDArray[np.integer[Any]]:
    """Of a PNG, with all its bits.

    Pillow keeps only the high bytes of 16-bit colour, which would make every pixel void. Told that the bytes are in
    the other order, it gives the low ones.
    """
    with Image.open(io.BytesIO(content), formats=["PNG"]) as image:
        layout = image.tile[0].args if image.tile else None
        if layout not in (*_READ_WHOLE, *_SWAPPED):
            raise ValueError(f"its pixels are of the kind {layout}, and not grey or RGB of 8 or 16 bits")
        image.verify()  # decoding skips the checksums
    with Image.open(io.BytesIO(content), formats=["PNG"]) as image:
        values: NDArray[np.integer[Any]] = np.atleast_3d(np.asarray(image))[:, :, 0]
    if layout in _READ_WHOLE:
        return values
    with Image.open(io.BytesIO(content), formats=["PNG"]) as image:
        image.tile = [tile._replace(args=_SWAPPED[str(layout)]) for tile in image.tile]
        return values.astype(np.uint16) * 256 + np.asarray(image, np.uint8)[:, :, 0]


def _numbered(root: Path, *steps: str) -> dict[int, Path]:
    """The images of a folder below `root` whose names are numbers, as paths from `root`."""
    folder = root
    for step in steps:
        if (below := folders.child(folder, step)) is None:
            return {}
        folder = below
    found: dict[int, Path] = {}
    for name in sorted(folders.image_names(folder)):
        stem, path = name.rpartition(".")[0], folder.relative_to(root) / name
        if stem.isdecimal() and (first := found.setdefault(int(stem), path)) != path:
            raise InputError(f"{root / first} and {root / path} could both be frame {int(stem)}. Remove one.")
    return found


def _refuse_other_size(frame: Path, label: Path) -> None:
    """Both are resized, which would hide that one is a crop or belongs elsewhere."""
    if (own := _size(label)) != (wanted := _size(frame)):
        raise InputError(f"the label image {label} is {own}, and its frame is {wanted}")


def _size(path: Path) -> str:
    with decoding(path), Image.open(path) as image:
        return f"{image.width} x {image.height}"
