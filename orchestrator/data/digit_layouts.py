"""Where toolkits leave the five digit datasets, and which copy is read when there are several."""

import filecmp
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sdgbench.orchestrator.data import digit_formats as formats
from sdgbench.orchestrator.data.folders import bare, subfolders
from sdgbench.orchestrator.data.images import AbsentError, ImageSet
from sdgbench.orchestrator.errors import InputError

_DIGITS_DG = "digitsdg"
_COLLECTIONS = ("digits", "data", "digit5", "digitfive", _DIGITS_DG)  # folders that hold several of the datasets
_INNER = ("raw", "processed")
_DEEPEST = 4  # as in digits/mnist/MNIST/raw
_FOLDERS = {
    "mnist": ("mnist",),
    "svhn": ("svhn",),
    "mnist_m": ("mnistm",),
    "syn": ("syn", "synth", "syndigits", "synthdigits"),
    "usps": ("usps",),
    "svhn_train": ("svhn",),
}

_CONVERTED = "{} was read from a converted copy, whose images need not be the official ones."
_EXPORTED = "{} was read from Dassl's export of Digit-Five, whose JPEGs differ from the official images."
_OTHER_BENCHMARK = "{} was read from Digits-DG, a different benchmark with its own selection of images."


class Part(NamedTuple):
    """How one set is read: `read` is given the path of each of `names`."""

    read: Callable[..., ImageSet]
    names: tuple[str, ...]


class Layout(NamedTuple):
    title: str
    parts: Mapping[str, Part]
    note: str = ""  # for captions, with a gap for the domain's heading
    within: tuple[str, ...] = ()  # one of these must be among the folders above, if any are given
    named: bool = False  # whether the names say which dataset it is. Fashion-MNIST's are the same as MNIST's.

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts.values() for name in part.names))


class Copy(NamedTuple):
    """A domain's files in one layout."""

    layout: Layout
    folder: Path
    paths: dict[str, Path]

    def read(self) -> dict[str, ImageSet]:
        if lacking := [name for name in self.layout.names if name not in self.paths]:
            raise InputError(f"{self.folder} lacks {', '.join(lacking)}")
        return {key: part.read(*(self.paths[name] for name in part.names)) for key, part in self.layout.parts.items()}


def _part(read: Callable[..., ImageSet], *names: str) -> Part:
    return Part(read, names)


def _one(title: str, read: Callable[..., ImageSet], name: str, note: str = "", key: str = "test") -> Layout:
    """A single file that is named after its dataset."""
    return Layout(title, {key: _part(read, name)}, note, named=True)


def _digit_five(images: str, labels: str, *, ten_is_zero: bool = False) -> Callable[..., ImageSet]:
    return partial(formats.read_digit_five, images=images, labels=labels, ten_is_zero=ten_is_zero)


def _dassl(**splits: str) -> Layout:
    parts = {key: _part(formats.read_named, f"{split}_images") for key, split in splits.items()}
    return Layout("Dassl's image folders", parts, _EXPORTED)


def _digits_dg(**splits: str) -> Layout:
    parts = {key: _part(formats.read_classes, split) for key, split in splits.items()}
    return Layout("Digits-DG's class folders", parts, _OTHER_BENCHMARK, within=(_DIGITS_DG,))


# In order of preference: the originals, lossless conversions, then JPEGs.
_LAYOUTS = {
    "mnist": [
        Layout(
            "IDX files",
            {
                "train": _part(formats.read_idx, "train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
                "val": _part(formats.read_idx, "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
            },
        ),
        Layout(
            "torchvision's tensors",
            {"train": _part(formats.read_tensors, "training.pt"), "val": _part(formats.read_tensors, "test.pt")},
        ),
        Layout(
            "M-ADA's pickles",
            {"train": _part(formats.read_pickle, "train.pkl"), "val": _part(formats.read_pickle, "test.pkl")},
            _CONVERTED,
        ),
        Layout(
            "Digit-Five's MATLAB file",
            {
                "train": _part(_digit_five("train_32", "label_train"), "mnist_data.mat"),
                "val": _part(_digit_five("test_32", "label_test"), "mnist_data.mat"),
            },
            _CONVERTED,
            named=True,
        ),
        _dassl(train="train", val="test"),
        _digits_dg(train="train", val="val"),
    ],
    "svhn": [
        _one("the MATLAB file", formats.read_svhn, "test_32x32.mat"),
        _one("Digit-Five's MATLAB file", formats.read_svhn, "svhn_test_32x32.mat"),
        _dassl(test="test"),
        _digits_dg(test="val"),
    ],
    "mnist_m": [
        Layout(
            "listed images",
            {"test": _part(formats.read_listed, "mnist_m_test", "mnist_m_test_labels.txt")},
            named=True,
        ),
        _one("PDEN's pickle", formats.read_pickle, "mnist_m-test.pkl", _CONVERTED),
        *(
            Layout("class folders", {"test": _part(formats.read_classes, name)}, _CONVERTED)
            for name in ("testing", "test")
        ),
        _one("Digit-Five's MATLAB file", _digit_five("test", "label_test"), "mnistm_with_label.mat", _CONVERTED),
        _dassl(test="test"),
        _digits_dg(test="val"),
    ],
    "syn": [
        _one("the MATLAB file", formats.read_svhn, "synth_test_32x32.mat"),
        _one(
            "Digit-Five's MATLAB file",
            _digit_five("test_data", "test_label", ten_is_zero=True),
            "syn_number.mat",
            _CONVERTED,
        ),
        _dassl(test="test"),
        _digits_dg(test="val"),
    ],
    "usps": [
        _one("LIBSVM text", formats.read_usps_libsvm, "usps.t"),
        _one("a table of numbers", formats.read_usps_table, "zip.test"),
        _one("M-ADA's pickle", formats.read_pickle, "usps_test_32x32.pkl", _CONVERTED),
        _one("Digit-Five's MATLAB file", formats.read_usps_cells, "usps_28x28.mat", _CONVERTED),
        _one("an HDF5 file", formats.read_usps_hdf5, "usps.h5", _CONVERTED),
        _dassl(test="test"),
    ],
    "svhn_train": [
        _one("the MATLAB file", formats.read_svhn, "train_32x32.mat", key="train"),
        _one("Digit-Five's MATLAB file", formats.read_svhn, "svhn_train_32x32.mat", key="train"),
        _dassl(train="train"),
        _digits_dg(train="train"),
    ],
}


def find(data: Path, domain: str) -> Copy:
    """The copy in the most preferred layout that has any file there, so that a damaged one is never passed over."""
    copy = _preferred(data, domain)
    if copy is None:
        wanted = _LAYOUTS[domain][0].names[0]
        raise AbsentError(f"{data} has no {domain.removesuffix('_train')}/{wanted}, nor a copy in another layout")
    if domain == "svhn_train" and (test := _preferred(data, "svhn")):
        _refuse_leak(copy, test)
    return copy


def _refuse_leak(train: Copy, test: Copy) -> None:
    """Fine-tuning must never see the images that it is scored on."""
    if train.layout.within != test.layout.within:
        raise AbsentError(f"{train.folder} may share images with {test.folder}, since Digits-DG draws its own splits")
    for ours, theirs in zip(train.paths.values(), test.paths.values(), strict=True):
        if _same(ours, theirs):
            raise InputError(f"{ours} is the same as {theirs}, so it holds the test images")


def _preferred(data: Path, domain: str) -> Copy | None:
    own = _FOLDERS[domain]
    places = {folder: _entries(folder) for folder in _places(data, own, _DEEPEST)}
    for layout in _LAYOUTS[domain]:
        copies = []
        for folder, entries in places.items():
            above = set(map(bare, (data.name, *folder.relative_to(data).parts)))
            if (layout.named or above & set(own)) and (not layout.within or above & set(layout.within)):
                paths = {name: entries[bare(name)] for name in layout.names if bare(name) in entries}
                copies += [Copy(layout, folder, paths)] if paths else []
        if copies:
            return _only([copy for copy in copies if len(copy.paths) == len(layout.names)] or copies[:1])
    return None


def _places(folder: Path, own: Sequence[str], depth: int) -> Iterator[Path]:
    yield folder
    for inner in subfolders(folder) if depth else ():
        if bare(inner.name) in (*own, *_COLLECTIONS) or (bare(inner.name) in _INNER and bare(folder.name) in own):
            yield from _places(inner, own, depth - 1)


def _entries(folder: Path) -> dict[str, Path]:
    """By bare name. A packed file counts over its unpacked twin: it sorts later, and it has a checksum."""
    return {
        bare(path.name.removesuffix(".gz").removesuffix(".bz2")): path
        for path in sorted(folder.iterdir())
        if not path.name.startswith(".")
    }


def _only(copies: Sequence[Copy]) -> Copy:
    """Toolkits often keep the same file twice, which leaves no doubt."""
    first, *others = copies
    for other in others:
        for name, path in first.paths.items():
            if not _same(path, other.paths[name]):
                raise InputError(f"{path} and {other.paths[name]} could both be {name!r}. Rename or remove one.")
    return first


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) or filecmp.cmp(one, other, shallow=False)
