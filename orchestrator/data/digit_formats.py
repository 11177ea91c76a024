"""The formats that digits come in. Each reader gives RGB images that are labelled with the digit itself."""

import bz2
import gzip
import importlib
import math
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sdgbench.orchestrator.data import folders, lists
from sdgbench.orchestrator.data.images import AbsentError, ImageArray, ImageFiles, ImageSet, Numbers, Pixels
from sdgbench.orchestrator.data.pickles import load_arrays
from sdgbench.orchestrator.errors import InputError, needs_extra

DIGITS = tuple("0123456789")
SIDE = 32

_IDX_BYTES = 0x800  # the magic number of unsigned bytes, to which the number of axes is added
_USPS_SIDE = 16


def read_idx(images: Path, labels: Path) -> ImageArray:
    """MNIST's own pair of files."""
    with _reading(labels):
        digits = _digits(_idx(labels, axes=1))
    with _reading(images):
        pixels = _idx(images, axes=3)
    with _reading(images, labels):
        return _labelled(pixels, digits)


def read_tensors(path: Path) -> ImageArray:
    """The images and labels that torchvision once left in `processed/`."""
    import torch

    with _reading(path):
        images, labels = torch.load(path, map_location="cpu", weights_only=True)
        return _labelled(images.numpy(), _digits(labels.numpy()))


def read_pickle(path: Path) -> ImageArray:
    """M-ADA's dictionary of `X` and `y`, or PDEN's pair."""
    with _reading(path):
        loaded = load_arrays(path)
        images, labels = (loaded["X"], loaded["y"]) if isinstance(loaded, dict) else loaded
        return _labelled(images, _digits(labels))


def read_svhn(path: Path) -> ImageArray:
    """SVHN's MATLAB format, which SYN shares: the images lie along the last axis, and zero may be labelled 10."""
    with _reading(path):
        images, labels = _matlab(path, "X", "y")
        return _labelled(np.moveaxis(images, 3, 0), _digits(labels, ten_is_zero=True))


def read_digit_five(path: Path, *, images: str, labels: str, ten_is_zero: bool = False) -> ImageArray:
    """Two of the variables of a MATLAB file that holds both splits."""
    with _reading(path):
        pixels, digits = _matlab(path, images, labels)
        return _labelled(pixels, _digits(digits, ten_is_zero=ten_is_zero))


def read_usps_cells(path: Path) -> ImageArray:
    """Digit-Five's USPS: a cell array with a row for training and one for testing."""
    with _reading(path):
        ((_, (images, labels)),) = _matlab(path, "dataset")
        return _labelled(images, _digits(labels))


def read_usps_libsvm(path: Path) -> ImageArray:
    """Each line has the digit plus one, then `<pixel from 1>:<value>` wherever the value is not zero."""
    with _reading(path):
        rows = _rows(path)
        values = np.zeros((len(rows), _USPS_SIDE**2))
        for image, row in zip(values, rows, strict=True):
            for entry in row[1:]:
                place, value = entry.split(":")
                if not 1 <= int(place) <= len(image):
                    raise ValueError(f"there is no pixel {place}")
                image[int(place) - 1] = float(value)
        return _usps(values, np.array([float(row[0]) for row in rows]), first_label=1)


def read_usps_table(path: Path) -> ImageArray:
    """Each line has the digit, then 256 values."""
    with _reading(path):
        table = np.array(_rows(path), dtype=np.float64)
        return _usps(table[:, 1:], table[:, 0], first_label=0)


def read_usps_hdf5(path: Path) -> ImageArray:
    try:
        h5py = importlib.import_module("h5py")
    except ImportError:
        raise AbsentError(f"{path} needs {needs_extra('hdf5')}, or pip install h5py") from None
    with _reading(path), h5py.File(path, "r") as file:
        names = ("usps/test_X", "usps/test_y") if "usps" in file else ("test/data", "test/target")
        images, labels = (np.asarray(file[name]) for name in names)
        return _labelled(images, _digits(labels))


def read_listed(folder: Path, listing: Path) -> ImageFiles:
    """MNIST-M's folder of images and its list of `<name> <digit>`."""
    present = set(folders.image_names(folder))
    labels: dict[str, int] = {}
    for where, (*_, name), label in lists.entries(listing):
        if name not in present:
            raise InputError(f"{where}: the image {folder / name} is missing")
        if label >= len(DIGITS):
            raise InputError(f"{where}: {label} is not a digit")
        if labels.setdefault(name, label) != label:
            raise InputError(f"{where}: {name} already has the label {labels[name]}")
    if not labels:
        raise InputError(f"{listing} lists no images")
    return _files(folder, labels)


def read_named(folder: Path) -> ImageFiles:
    """Dassl's `<number>_<digit>.jpg`."""
    labels = {}
    for name in folders.image_names(folder):
        if named := re.fullmatch(r"[0-9]+_([0-9]+)\.\w+", name):
            if int(named[1]) >= len(DIGITS):
                raise InputError(f"{folder / name}: {named[1]} is not a digit")
            labels[name] = int(named[1])
    if not labels:
        raise InputError(f"{folder} has no images with names such as 000001_7.jpg")
    return _files(folder, labels)


def read_classes(folder: Path) -> ImageFiles:
    """`<digit>/<image>`."""
    images = folders.class_files(folder, DIGITS)
    folders.refuse_missing_classes(images, DIGITS, DIGITS)
    return images


def enlarged(images: ImageSet) -> ImageSet:
    """Grey digits at 32 x 32 by a Lanczos filter, as PDEN has them. Later framing would be bilinear."""
    if isinstance(images, ImageFiles):
        return _EnlargedFiles(images.labels, images.root, images.names)
    assert isinstance(images, ImageArray)
    grey = np.stack([np.asarray(_lanczos(Image.fromarray(image[..., 0]))) for image in images.pixels])
    return ImageArray(images.labels, np.repeat(grey[..., None], 3, axis=3))


@dataclass(frozen=True, eq=False)
class _EnlargedFiles(ImageFiles):
    def open(self, index: int) -> Image.Image:
        return _lanczos(super().open(index))

    def _content(self) -> str:
        # The same files give other pixels as plain ImageFiles, and must not share their cache.
        return f"lanczos{super()._content()}"


def _lanczos(image: Image.Image) -> Image.Image:
    return image.resize((SIDE, SIDE), Image.Resampling.LANCZOS)


@contextmanager
def _reading(*paths: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damaged pickles and MATLAB files can raise anything
        cause = f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split()) or repr(error)
        raise InputError(f"cannot read {' with '.join(map(str, paths))}: {cause}") from None


def _unpacked(path: Path) -> bytes:
    """Content counts over the extension, since browsers unpack files without renaming them."""
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        return gzip.decompress(content)
    return bz2.decompress(content) if content.startswith(b"BZh") else content


def _idx(path: Path, axes: int) -> Pixels:
    content = _unpacked(path)
    header = struct.Struct(f">{1 + axes}I")
    magic, *shape = header.unpack_from(content)
    if magic != _IDX_BYTES + axes:
        raise ValueError(f"its magic number is {magic}, not {_IDX_BYTES + axes}")
    if len(content) - header.size != math.prod(shape):
        raise ValueError(f"it announces {math.prod(shape):,} bytes and holds {len(content) - header.size:,}")
    return np.frombuffer(content, np.uint8, offset=header.size).reshape(shape)


def _matlab(path: Path, *names: str) -> list[NDArray[Any]]:
    from scipy.io import loadmat

    variables = loadmat(path, variable_names=names)
    return [variables[name] for name in names]


def _rows(path: Path) -> list[list[str]]:
    rows = [line.split() for line in _unpacked(path).decode().splitlines() if line.strip()]
    if not rows:
        raise ValueError("it is empty")
    return rows


def _usps(values: NDArray[np.float64], labels: NDArray[np.float64], first_label: int) -> ImageArray:
    if not -1 <= values.min() < 0 <= values.max() <= 1:
        raise ValueError("its pixels do not run from -1 to 1")
    # Truncated in single precision, as by torchvision.
    pixels = ((values.astype(np.float32) + 1) / 2 * 255).astype(np.uint8)
    return _labelled(pixels.reshape(len(labels), _USPS_SIDE, _USPS_SIDE), _digits(labels, first=first_label))


def _digits(labels: Any, *, first: int = 0, ten_is_zero: bool = False) -> Numbers:
    """From a row, a column or one-hot rows. A 10 means zero in SVHN but nine in USPS, so it is never guessed at."""
    numbers = np.asarray(labels)
    if numbers.ndim == 2 and numbers.shape[1] == len(DIGITS) and np.isin(numbers, (0, 1)).all():
        if (numbers.sum(axis=1) != 1).any():
            raise ValueError("its labels are not one-hot")
        numbers = numbers.argmax(axis=1)
    last = first + 9 + ten_is_zero
    if len(odd := np.setdiff1d(numbers, range(first, last + 1))):
        raise ValueError(f"its labels must lie between {first} and {last}, and one is {odd[0]:g}")
    return (numbers.ravel().astype(np.int64) - first) % len(DIGITS)


def _labelled(images: Any, labels: Numbers) -> ImageArray:
    """Square images along the first axis, with one or three channels first or last, or grey, or as rows."""
    pixels = np.asarray(images)
    shape = pixels.shape
    if pixels.ndim == 2 and (side := math.isqrt(shape[1])) ** 2 == shape[1]:
        pixels = pixels.reshape(len(pixels), side, side, 1)
    elif pixels.ndim == 3:
        pixels = pixels[..., None]
    elif pixels.ndim == 4 and shape[1] in (1, 3):
        pixels = pixels.transpose(0, 2, 3, 1)
    if pixels.ndim != 4 or pixels.shape[1] != pixels.shape[2] or pixels.shape[3] not in (1, 3):
        raise ValueError(f"an array of shape {shape} is not a stack of square images")
    if len(pixels) != len(labels) or not len(labels):
        raise ValueError(f"there are {len(pixels):,} images and {len(labels):,} labels")
    return ImageArray(labels, np.ascontiguousarray(np.broadcast_to(_bytes(pixels), (*pixels.shape[:3], 3))))


def _bytes(pixels: NDArray[Any]) -> Pixels:
    """Converted copies hold numbers up to 1 or up to 255. Standardised ones cannot be undone."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = float(pixels.min()), float(pixels.max())
    if not (low >= 0 and (high <= 1 or 127 < high <= 255)):
        raise ValueError(f"its pixels run from {low:g} to {high:g}, not from 0 to 1 or to 255")
    scaled: Pixels = np.rint(pixels * 255.0 if high <= 1 else pixels).astype(np.uint8)
    return scaled


def _files(folder: Path, labels: dict[str, int]) -> ImageFiles:
    names = sorted(labels)
    digits = np.array([labels[name] for name in names], dtype=np.int64)
    return ImageFiles(digits, folder, np.array([os.fsencode(name) for name in names], dtype=np.bytes_))
