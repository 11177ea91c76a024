"""Reading a CSV file that lists images, as spreadsheets save it."""

import csv
import glob
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, TextIO

import numpy as np

from sdgbench.orchestrator.data.class_names import class_key, distinct, folded, number
from sdgbench.orchestrator.data.images import ImageFiles, Names, Numbers, packed
from sdgbench.orchestrator.errors import InputError, choose, fold, located

UNSPLIT, TRAIN, VAL, TEST = range(4)

_NEEDED = "path", "domain", "label"
_SPLITS = {"": UNSPLIT, "train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "crossval"), VAL)
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 20
_LONGEST_PATH = 4096
# What programs write in a cell that has no value.
_NO_VALUE = {"nan", "n/a", "null", "<na>", "#n/a", "#ref!", "#value!", "#div/0!", "#name?", "#num!", "#null!"}
_NO_VALUE_IN_R = "NA"  # `Na` and `na` can be names
_NO_NUMBER = {"na", "none", "missing", "inf", "-inf", ".", "-", "--", "?"}
_ON_WINDOWS = re.compile(r"[A-Za-z]:/|//")  # a drive or a share


@dataclass(frozen=True, eq=False)
class Listing:
    """An entry for each image. They are sorted by domain, class and path, so the order of the rows changes nothing."""

    file: Path
    root: Path
    domains: list[str]  # as the file spells them
    classes: list[str]
    names: Names  # paths below the root
    domain_numbers: Numbers
    labels: Numbers
    splits: Numbers
    lines: Numbers

    @cached_property
    def digest(self) -> str:
        """The same however the file was saved, and wherever its images lie."""
        summed = hashlib.sha256(repr([list(map(folded, self.domains)), self.classes]).encode())
        width = max(map(len, self.names))
        for name in self.names:
            summed.update(name.ljust(width, b"\0"))
        for column in (self.domain_numbers, self.labels, self.splits):
            summed.update(column.astype("<i8").tobytes())
        return summed.hexdigest()[:10]

    def images(self, domain: int) -> tuple[ImageFiles, Numbers]:
        """With the split of each. Refuses a row whose file is not there."""
        chosen = self.domain_numbers == domain
        files = ImageFiles(self.labels[chosen], self.root, self.names[chosen])
        if lost := [index for index in range(len(files)) if not os.path.isfile(files.path(index))]:  # noqa: PTH113
            raise InputError(
                f"{self.file}, line {self.lines[chosen][lost[0]]}: there is no file {files.path(lost[0])} "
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


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def read_manifest(file: Path, root: str | None) -> Listing:
    """`root` is where relative paths start, seen from the file's folder."""
    try:
        found = file.stat()
        return _read(file, root, (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
    except OSError as error:
        raise InputError(f"cannot read the manifest {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. In a spreadsheet, save it as CSV UTF-8.") from None


@lru_cache(maxsize=4)
def _read(file: Path, root: str | None, state: tuple[int, ...]) -> Listing:
    """Each point of a grid asks. `state` tells one version of the file from the next."""
    with file.open(encoding="utf-8-sig", newline="") as text:
        lines, paths, domains, labels, splits = _columns(file, text)
    _refuse_gaps_among_numbers(file, labels, lines)
    top, names = _located(paths, file.parent / Path(root or "").expanduser())
    domain_names, domain_numbers = _numbered(domains, file, "domain")
    classes, class_numbers = _numbered(labels, file, "label")
    order = np.argsort(names)
    order = order[np.lexsort((class_numbers[order], domain_numbers[order]))]
    numbers = domain_numbers, class_numbers, np.array(splits), np.array(lines)
    sorted_columns = (column[order] for column in numbers)
    listing = Listing(file, top, domain_names, list(map(folded, classes)), names[order], *sorted_columns)
    _refuse_repeats(listing)
    _refuse_partial_splits(listing)
    return listing


def _columns(file: Path, text: TextIO) -> tuple[list[int], list[str], list[str], list[str], list[int]]:
    header = _header(file, text)
    places = [header.names.index(name) for name in (*_NEEDED, "split") if name in header.names]
    columns: tuple[list[Any], list[Any], list[Any], list[Any], list[Any]] = [], [], [], [], []
    for line, cells in _rows(file, text, header):
        path, domain, label, split = [*(cells[place] for place in places), ""][:4]
        for name, cell in zip(_NEEDED, (path, domain, label), strict=True):
            if not cell or cell == _NO_VALUE_IN_R or cell.lower() in _NO_VALUE:
                raise _no_value(file, line, name, cell)
        if len(path) > _LONGEST_PATH or "\0" in path:
            raise InputError(f"{file}, line {line}: {path[:60]!r} cannot be a path")
        if (split := split.lower()) not in _SPLITS:
            with located(f"{file}, line {line}"):
                split = choose("split", split, ["train", "val", "test"])
        if not columns[0] and "split" not in header.names:
            _refuse_unnamed_split(file, header, cells)
        for column, value in zip(columns, (line, path, domain, label, _SPLITS[split]), strict=True):
            column.append(value)
    if not columns[0]:
        raise InputError(f"{file} lists no images")
    return columns


def _no_value(file: Path, line: int, column: str, cell: str) -> InputError:
    as_name = " If that is its name, write it as Na." if cell == _NO_VALUE_IN_R else ""
    return InputError(f"{file}, line {line}: the {column} is {cell or 'empty'}. Give one, or remove the row.{as_name}")


def _refuse_gaps_among_numbers(file: Path, labels: list[str], lines: list[int]) -> None:
    words = {label for label in set(labels) if number(label) is None}
    if words and len(words) < len(set(labels)) and {word.lower() for word in words} <= _NO_NUMBER:
        first = min(map(labels.index, words))
        raise _no_value(file, lines[first], "label", labels[first])


def _header(file: Path, text: TextIO) -> _Header:
    """The first line that names the columns, which also shows what separates them."""
    first = ""
    for line, content in enumerate(islice(text, _MOST_TITLE_LINES), 1):
        first = first or content.strip()
        for separator in _SEPARATORS if len(content) < csv.field_size_limit() else "":
            names = list(map(fold, next(csv.reader([content], delimiter=separator, skipinitialspace=True), [])))
            if set(_NEEDED) <= set(names):
                if repeated := [name for name in (*_NEEDED, "split") if names.count(name) > 1]:
                    raise InputError(f"{file}, line {line}: two columns are called {repeated[0]}")
                return _Header(line, separator, names)
    lacking = [name for name in _NEEDED if name not in map(fold, re.split(f'[{_SEPARATORS}"]', first))]
    raise InputError(
        f"{file} needs a header with the columns path, domain and label. "
        f"It starts with {first[:100]!r}, which lacks {', '.join(lacking or _NEEDED)}."
    )


def _rows(file: Path, text: TextIO, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Those that say something, each as wide as the header."""
    reader = csv.reader(text, delimiter=header.separator, skipinitialspace=True, strict=True)
    width, line = max(place for place, name in enumerate(header.names, 1) if name), header.line + 1
    path = header.names.index("path")
    try:
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * (width - len(row))
            if any(cells[width:]):
                raise InputError(
                    f"{file}, line {line}: this row has more cells than the header. "
                    f"A value that holds {header.separator!r} needs quotes around it."
                )
            # Files that were joined repeat their header.
            if any(cells) and cells[path].lstrip("\ufeff").lower() != "path":
                yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}, line {line}: not valid CSV ({error}). Look at its quotes.") from None


def _refuse_unnamed_split(file: Path, header: _Header, cells: list[str]) -> None:
    """Other columns are ignored, and with this one the user's test images would be trained on."""
    for name, cell in zip(header.names, cells, strict=False):
        if name not in _NEEDED and cell and cell.lower() in _SPLITS:
            raise InputError(f"{file}: the column {name!r} seems to hold splits. Call it `split`, or remove it.")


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
        first, second = sorted(listing.lines[order[repeated[0] : repeated[0] + 2]])
        raise InputError(
            f"{listing.file}, lines {first} and {second}: {os.fsdecode(names[repeated[0]])} is listed twice"
        )


def _refuse_partial_splits(listing: Listing) -> None:
    for place, name in enumerate(listing.domains):
        own = listing.domain_numbers == place
        lacking = own & (listing.splits == UNSPLIT)
        if 0 < lacking.sum() < own.sum():
            raise InputError(
                f"{listing.file}, line {listing.lines[lacking].min()}: the split is empty, and other rows of {name} "
                "have one. Give it for all of a domain's rows, or for none."
            )
