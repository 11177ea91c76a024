"""Labelled images, wherever they come from.

Once a set has been hashed, it and its subsets give the content that was hashed, or refuse.
"""

import hashlib
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from sdgbench.orchestrator.data.digests import Digests, Memo, file_key
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.console import counted

Pixels = NDArray[np.uint8]
Numbers = NDArray[np.int64]
Names = NDArray[np.bytes_]

UNREADABLE = OSError, SyntaxError, ValueError, Image.DecompressionBombError  # what Pillow raises for a damaged file

# Some stores know a larger set of files only by every size and the bytes of a sample. Its fingerprint starts with that.
_LARGE_SET = 20_000
_SAMPLE = 1000
_WHOLE = "+"  # before the digest of all the files

_WIDEST_NAME = 256

_LARGEST_PROFILE = 64 << 20  # bytes of a PNG's colour profile or text; Pillow's own limit is 1 MB


class Fingerprint(NamedTuple):
    """What a set of images holds, whatever its files are called and wherever they lie."""

    images: int
    content: str
    labels: str

    def matches(self, other: "Fingerprint") -> bool:
        """Whether they agree in all that both cover."""
        return self.covers(other) or other.covers(self)

    def covers(self, other: "Fingerprint") -> bool:
        return other in (self, self._replace(content=self.content.partition(_WHOLE)[0]))


@dataclass(frozen=True, eq=False)
class ImageSet:
    is_mask: ClassVar[bool] = False  # whether a pixel is one class, and not three colours

    labels: Numbers  # a class or a person for each image; zeros where there are masks
    cameras: Numbers | None = field(default=None, kw_only=True)  # for retrieval
    masks: "ImageSet | None" = field(default=None, kw_only=True)  # for segmentation, each of its image's size

    def __len__(self) -> int:
        return len(self.labels)

    def open(self, index: int) -> Image.Image:
        """One image in RGB, or one mask in a single channel."""
        raise NotImplementedError

    def _content(self) -> str:
        raise NotImplementedError

    def subset(self, chosen: Numbers) -> Self:
        cameras = None if self.cameras is None else self.cameras[chosen]
        masks = None if self.masks is None else self.masks.subset(chosen)
        return replace(self, labels=self.labels[chosen], cameras=cameras, masks=masks)

    def sample(self, count: int | None) -> Self:
        """`count` images, or all for None. They are the same for every run."""
        return self if count is None or count >= len(self) else self.subset(fixed_sample(len(self), count))

    @cached_property
    def fingerprint(self) -> Fingerprint:
        labels = [numbers.astype("<i8").tobytes() for numbers in (self.labels, self.cameras) if numbers is not None]
        if self.masks is not None:
            labels.append(self.masks.fingerprint.content.encode())
        return Fingerprint(len(self), self._content(), _digest(labels))

    @cached_property
    def cache_key(self) -> str:
        """Changes whenever an image does."""
        content = self.fingerprint.content
        return _digest([content.encode()]) if _WHOLE in content else content


@dataclass(frozen=True, eq=False)
class ImageArray(ImageSet):
    pixels: Pixels  # N x H x W x 3, perhaps a memory map

    def open(self, index: int) -> Image.Image:
        self.refuse_changed()
        return Image.fromarray(self.pixels[index])

    def refuse_changed(self) -> None:
        """A memory map shows whatever is written to its file."""
        if self._mapped and self._mapped[0].exists() and _stamp(self._mapped[0]) != self._mapped[1]:
            raise ChangedError(self._mapped[0])

    @cached_property
    def _mapped(self) -> tuple[Path, tuple[int, int]] | None:
        name = self.pixels.filename if isinstance(self.pixels, np.memmap) and self.pixels.mode == "r" else None
        return (Path(name), _stamp(Path(name))) if name and Path(name).exists() else None

    def _content(self) -> str:
        self.refuse_changed()
        return _digest(image.tobytes() for image in self.pixels)

    def subset(self, chosen: Numbers) -> Self:
        self.refuse_changed()
        return replace(super().subset(chosen), pixels=self.pixels[chosen])


@dataclass(frozen=True)
class _Seen:
    """What hashing found, with a row for each file."""

    digests: Digests
    sizes: Numbers
    memo: Memo


@dataclass(frozen=True, eq=False)
class ImageFiles(ImageSet):
    """Images in files, which are decoded into the cache or streamed."""

    root: Path
    names: Names  # paths below the root; as Path objects, ImageNet's would take a gigabyte
    _seen: _Seen | None = field(default=None, init=False, repr=False)

    @staticmethod
    def listed(labels: ArrayLike, paths: Iterable[str | os.PathLike[str]]) -> "ImageFiles":
        """From a class number and a path for each image."""
        numbers, names = np.asarray(labels), packed([os.fsencode(Path(p).absolute()) for p in paths])
        if not len(names) or numbers.shape != names.shape or numbers.dtype.kind not in "iu" or numbers.min() < 0:
            raise InputError(
                f"ImageFiles.listed takes a class number from 0 for each of its {len(names):,} paths, "
                f"and got {numbers.size:,} labels of the type {numbers.dtype}"
            )
        return ImageFiles(numbers.astype(np.int64), Path("/"), names)

    def path(self, index: int) -> Path:
        return self.root / os.fsdecode(self.names[index])

    def listed_names(self) -> list[bytes]:
        """How stored predictions name the images."""
        return list(self.names.tolist())

    def where(self, index: int) -> str:
        """How a message names an image."""
        return str(self.path(index))

    def read(self, index: int) -> bytes:
        """A file's bytes, which must be those that were hashed."""
        with open(self._location(index), "rb", buffering=0) as file:  # noqa: PTH123
            content = file.readall()
        if self._seen and hashlib.sha256(content).digest() != self._seen.digests[index].tobytes():
            self._seen.memo.forget()  # the file may have changed without its times
            raise ChangedError(self.path(index))
        return content

    def open(self, index: int) -> Image.Image:
        with decoding(self.path(index)), opened(self.read(index)) as image:
            return as_rgb(image)

    def file_digests(self) -> Digests:
        return self._hashed().digests

    def file_sizes(self) -> Numbers:
        return self._hashed().sizes

    def _content(self) -> str:
        sizes = self.file_sizes()
        whole = hashlib.sha256(self.file_digests().tobytes()).hexdigest()
        if len(self) <= _LARGE_SET or len(set(sizes[fixed_sample(len(self), _SAMPLE)])) == 1:
            return whole
        return _digest([self.sample(_SAMPLE)._content().encode(), _digest_of_numbers(sizes)]) + _WHOLE + whole

    def subset(self, chosen: Numbers) -> Self:
        subset = replace(super().subset(chosen), names=self.names[chosen])
        if seen := self._seen:
            vars(subset)["_seen"] = _Seen(seen.digests[chosen], seen.sizes[chosen], seen.memo)
        return subset

    def _location(self, index: int) -> bytes:
        """Making a Path takes as long as reading a small file."""
        return os.path.join(os.fsencode(self.root), self.names[index])  # noqa: PTH118

    def _hashed(self) -> _Seen:
        if self._seen:
            return self._seen
        keys, sizes = np.empty(len(self), np.uint64), np.empty(len(self), np.int64)
        for index in counted(range(len(self)), f"Indexing {self.root}", len(self)):
            status = os.stat(os.fsdecode(self._location(index)))  # noqa: PTH116
            keys[index], sizes[index] = file_key(self.names[index], status), status.st_size

        def hashed(indices: list[int]) -> Iterator[bytes]:
            for index in counted(indices, f"Reading {self.root}", len(indices)):
                yield hashlib.sha256(self.read(index)).digest()

        memo = Memo.of(self.root, "files")
        vars(self)["_seen"] = seen = _Seen(memo.digests(keys, hashed), sizes, memo)
        return seen


@dataclass(frozen=True)
class Domain:
    """A domain as it was found."""

    sets: dict[str, ImageSet]  # `train`, `val` and `test`, or a benchmark's own names
    layout: str  # for `data check`
    notes: list[str] = field(default_factory=list)  # what captions must say about it

    def fingerprints(self) -> dict[str, Fingerprint]:
        return {name: images.fingerprint for name, images in counted(self.sets.items(), "Sets", len(self.sets))}


class AbsentError(InputError):
    """A domain is not there. For a target that is no error: its cells stay missing until it arrives."""


class ChangedError(InputError):
    """The file that is its argument no longer holds what was hashed."""

    def __str__(self) -> str:
        return f"{self.args[0]} changed while it was in use. Leave the data as it is during a launch, and run again."


@contextmanager
def decoding(path: Path | str, kind: str = "image") -> Iterator[None]:
    """Name the file that Pillow cannot read."""
    try:
        yield
    except UNREADABLE as error:
        cause = "cannot identify its format" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"cannot decode the {kind} {path}: {cause}") from None


def opened(content: bytes) -> ImageFile.ImageFile:
    # Pillow takes this limit only as a global.
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _LARGEST_PROFILE)
    return Image.open(io.BytesIO(content))


def as_rgb(image: Image.Image, bits: int = 16) -> Image.Image:
    """`bits` is how many of them grey images of more than 8 use. Pillow would clip those to white."""
    if image.mode == "F":
        raise ValueError("floating-point pixels have no known range")
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> (bits - 8)).astype(np.uint8))
    image.load()
    return image if image.mode == "RGB" else image.convert("RGB")  # which would copy it


def packed(names: Sequence[bytes]) -> Names:
    """In an array of text, every name would take the room of the longest."""
    return np.array(names, np.bytes_ if max(map(len, names), default=0) <= _WIDEST_NAME else object)


def fixed_sample(size: int, count: int) -> Numbers:
    # NumPy promises that RandomState's stream never changes; its newer generators may.
    return np.sort(np.random.RandomState(0).permutation(size)[:count])


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _digest_of_numbers(numbers: Numbers) -> bytes:
    return hashlib.sha256(b"".join(b"%d," % number for number in numbers.tolist())).digest()


def _digest(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(hashlib.sha256(chunk).digest())
    return digest.hexdigest()
