"""A list of a user's images, and the rules that its rows follow in every format."""

import glob
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from sdgbench.orchestrator.data.class_names import class_key, distinct, folded, number
from sdgbench.orchestrator.data.images import ImageFiles, Names, Numbers, packed
from sdgbench.orchestrator.data.manifest_csv import CsvTable
from sdgbench.orchestrator.data.manifest_table import SPLITS, UNSPLIT, Columns, Table
from sdgbench.orchestrator.data.shard_images import NUMBERED, numbered
from sdgbench.orchestrator.data.shards import Shard, find_shards, is_parquet
from sdgbench.orchestrator.errors import InputError, choose, located

_LONGEST_PATH = 4096
# What programs write in a cell that has no value.
_NO_VALUE = {"nan", "n/a", "null", "<na>", "#n/a", "#ref!", "#value!", "#div/0!", "#name?", "#num!", "#null!"}
_NO_VALUE_IN_R = "NA"  # `Na` and `na` can be names
_NO_NUMBER = {"na", "none", "missing", "inf", "-inf", ".", "-", "--", "?"}
_ON_WINDOWS = re.compile(r"[A-Za-z]:/|//")  # a drive or a share


@dataclass(frozen=True, eq=False)
class Listing:
    """An entry for each image. They are sorted by domain, class and path, so the order of the rows changes nothing."""

    table: Table
    root: Path
    domains: list[str]  # as the file spells them
    classes: list[str]
    names: Names  # paths below the root
    domain_numbers: Numbers
    labels: Numbers
    splits: Numbers
    places: Numbers  # in the table

    @cached_property
    def digest(self) -> str:
        """The same however the file was saved, and wherever its images lie."""
        summed = hashlib.sha256(repr([list(map(folded, self.domains)), self.classes]).encode())
        width = max(map(len, self.names))
        for name in self.names:
            summed.update(name.ljust(width, b"\0"))
        for column in (self.domain_numbers, self.labels, self.splits):
            summed.update(column.astype("<i8").tobytes())
        if self.table.holds_images:  # their names come from their labels, so only the row says which image has which
            summed.update(self.places.astype("<i8").tobytes())
        return summed.hexdigest()[:10]

    def images(self, domain: int) -> tuple[ImageFiles, Numbers]:
        """With the split of each. Refuses a row whose file is not there."""
        chosen = self.domain_numbers == domain
        labels, names, places = self.labels[chosen], self.names[chosen], self.places[chosen]
        if self.table.holds_images:
            embedded = self.table.images(labels, names, places)
            _refuse_embedded_repeats(embedded)
            return embedded, self.splits[chosen]
        files = ImageFiles(labels, self.root, names)
        if lost := [index for index in range(len(files)) if not os.path.isfile(files.path(index))]:  # noqa: PTH113
            raise InputError(
                f"{self.table.where(places[lost[0]])}: there is no file {files.path(lost[0])} "
                f"({len(lost):,} of the {len(files):,} images of {self.domains[domain]} are missing). "
                + _advice(files.path(lost[0]))
            )
        return files, self.splits[chosen]


def _advice(lost: Path) -> str:
    """Lists often leave out the extension, and a spreadsheet then drops the zeros that a number starts with."""
    for stem in (lost.name, lost.stem):
        for name in sorted(glob.glob("*", root_dir=lost.parent)):  # noqa: PTH207
            if class_key(stem) == class_key(Path(name).stem) and (lost.parent / name).is_file():
                return f"But {name} exists there. Give each file's whole name, with its extension."
    return "Paths start at the manifest's folder, or at the benchmark's `root`."


def read_manifest(path: Path, root: str | None, columns: Columns) -> Listing:
    """`root` is where relative paths start, seen from the file's folder, or from the folder of shards."""
    try:
        return _read(path, root, columns, find_shards(path))
    except OSError as error:
        raise InputError(f"cannot read the manifest {error.filename or path}: {error.strerror}") from None


@lru_cache(maxsize=4)
def _read(path: Path, root: str | None, columns: Columns, files: tuple[Shard, ...]) -> Listing:
    """Each point of a grid asks."""
    if is_parquet(path):
        from sdgbench.orchestrator.data.manifest_parquet import ParquetTable  # imports pyarrow

        table: Table = ParquetTable(path, files, columns)
    else:
        table = CsvTable(path, columns)
    places, paths, domains, labels, splits = _columns(table)
    _refuse_gaps_among_numbers(table, labels, places)
    domain_names, domain_numbers = _numbered(domains, path, "domain")
    classes, class_numbers = _numbered(labels, path, "label")
    if table.holds_images:
        folders = (f"{domain_names[d]}/{classes[c]}" for d, c in zip(domain_numbers, class_numbers, strict=True))
        top, names = path, _as_in_folders(folders, paths)
    else:
        top, names = _located(paths, (path if path.is_dir() else path.parent) / Path(root or "").expanduser())
    order = np.argsort(names)
    order = order[np.lexsort((class_numbers[order], domain_numbers[order]))]
    numbers = domain_numbers, class_numbers, np.array(splits), np.array(places)
    sorted_columns = (column[order] for column in numbers)
    listing = Listing(table, top, domain_names, list(map(folded, classes)), names[order], *sorted_columns)
    _refuse_repeats(listing)
    _refuse_partial_splits(listing)
    return listing


def _columns(table: Table) -> tuple[list[int], list[str], list[str], list[str], list[int]]:
    columns: tuple[list[Any], list[Any], list[Any], list[Any], list[Any]] = [], [], [], [], []
    for place, path, domain, label, split in table.rows():
        for name, cell in (("path", path), ("domain", domain), ("label", label)):
            is_blank = not cell or cell == _NO_VALUE_IN_R or cell.lower() in _NO_VALUE
            if is_blank and not (name == "path" and table.holds_images):
                raise _no_value(table.where(place), name, cell)
        if len(path) > _LONGEST_PATH or "\0" in path:
            raise InputError(f"{table.where(place)}: {path[:60]!r} cannot be a path")
        if (split := split.lower()) not in SPLITS:
            with located(table.where(place)):
                split = choose("split", split, ["train", "val", "test"])
        for column, value in zip(columns, (place, path, domain, label, SPLITS[split]), strict=True):
            column.append(value)
    if not columns[0]:
        raise InputError(f"{table.path} lists no images")
    return columns


def _no_value(where: str, column: str, cell: str) -> InputError:
    as_name = " If that is its name, write it as Na." if cell == _NO_VALUE_IN_R else ""
    return InputError(f"{where}: the {column} is {cell or 'empty'}. Give one, or remove the row.{as_name}")


def _refuse_gaps_among_numbers(table: Table, labels: list[str], places: list[int]) -> None:
    words = {label for label in set(labels) if number(label) is None}
    if words and len(words) < len(set(labels)) and {word.lower() for word in words} <= _NO_NUMBER:
        first = min(map(labels.index, words))
        raise _no_value(table.where(places[first]), "label", labels[first])


def _as_in_folders(folders: Iterable[str], paths: list[str]) -> Names:
    """Names for embedded images. Those without a file name, or with the same one, keep the order of their rows."""
    names, counts = [], Counter[str]()
    for folder, path in zip(folders, paths, strict=True):
        name = f"{folder}/" + path.replace("\\", "/").rpartition("/")[2]
        counts[name] += 1
        names.append(os.fsencode(name if path and counts[name] == 1 else numbered(name, counts[name])))
    return packed(names)


def _located(paths: list[str], start: Path) -> tuple[Path, Names]:
    """The folder that holds all the images, and their paths below it."""
    paths = [path.replace("\\", "/") for path in paths]
    foreign = _foreign_folder(paths[0], start)
    # As text, since a million Path objects would take many seconds.
    relative, folder = (path.removeprefix(foreign) for path in paths), start.absolute()
    whole = [os.path.normpath(path if path.startswith("/") else f"{folder}/{path}") for path in relative]
    top = os.path.commonpath([path.rpartition("/")[0] or "/" for path in (min(whole), max(whole))]).rstrip("/")
    return Path(top or "/"), packed([os.fsencode(path[len(top) + 1 :]) for path in whole])


def _foreign_folder(path: str, start: Path) -> str:
    """The shortest start of a path on a Windows drive for which `start` can stand, as C:/data/ of C:/data/day/1.png."""
    parts = PureWindowsPath(path).parts if _ON_WINDOWS.match(path) else ()
    rests = ("/".join(parts[count:]) for count in range(1, len(parts)))
    return next((path.removesuffix(rest) for rest in rests if (start / rest).is_file()), "")


def _numbered(values: list[str], file: Path, column: str) -> tuple[list[str], Numbers]:
    """The distinct names in order, and each value's place among them."""
    names = distinct(set(values))
    if unreadable := [name for name in names if re.search(r"[\x00-\x1f\x7f\u200b\ufeff]", name)]:
        raise InputError(f"{file}: the {column} {unreadable[0]!r} has an invisible character. Remove it.")
    places = {class_key(name): place for place, name in enumerate(names)}
    for name in names:
        if (stem := name.rstrip(".,;:")) != name and places.get(class_key(stem)) not in (None, places[class_key(name)]):
            raise InputError(f"{file} has the {column}s {stem!r} and {name!r}. Write them alike, or rename one.")
    return names, np.array([places[class_key(value)] for value in values])


def _refuse_repeats(listing: Listing) -> None:
    """An image that stands twice would count twice, or be both trained and tested on."""
    order = np.argsort(listing.names, kind="stable")
    names = listing.names[order]
    if len(repeated := np.flatnonzero(names[1:] == names[:-1])):
        where = listing.table.where(*sorted(listing.places[order[repeated[0] : repeated[0] + 2]]))
        raise InputError(f"{where}: {os.fsdecode(names[repeated[0]])} is listed twice")


def _refuse_embedded_repeats(images: ImageFiles) -> None:
    """`datasets` drops the folders from a file's name, so only the same name with the same bytes is a repeat."""
    first: dict[tuple[str, bytes], int] = {}
    for index, digest in enumerate(images.file_digests()):
        name = NUMBERED.sub("", os.fsdecode(images.names[index])).rpartition("/")[2]
        key = f"{images.labels[index]}/{name}", bytes(digest)
        if name and (twin := first.setdefault(key, index)) != index:
            raise InputError(f"{images.where(twin)} and {images.where(index)}: {name} is listed twice")


def _refuse_partial_splits(listing: Listing) -> None:
    for place, name in enumerate(listing.domains):
        own = listing.domain_numbers == place
        lacking = own & (listing.splits == UNSPLIT)
        if 0 < lacking.sum() < own.sum():
            raise InputError(
                f"{listing.table.where(listing.places[lacking].min())}: the split is empty, and other rows of {name} "
                "have one. Give it for all of a domain's rows, or for none."
            )
