"""What a manifest's formats have in common: columns, and rows of text."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from sdgbench.orchestrator.data.images import ImageFiles, Names, Numbers
from sdgbench.orchestrator.errors import InputError

UNSPLIT, TRAIN, VAL, TEST = range(4)

SPLITS = {"": UNSPLIT, "train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}
SPLITS |= dict.fromkeys(("val", "valid", "validation", "crossval"), VAL)


class Columns(NamedTuple):
    """As the user names them, and None for the usual name. Only a split that is not named may be absent."""

    image: str | None = None
    domain: str | None = None
    label: str | None = None
    split: str | None = None

    def names(self, usual_image: str) -> dict[str, str]:
        usual = usual_image, "domain", "label", "split"
        return {role: name or other for role, name, other in zip(self._fields, self, usual, strict=True)}


class Row(NamedTuple):
    place: int  # for `Table.where`
    path: str
    domain: str
    label: str
    split: str


class Table:
    path: Path
    holds_images = False  # and not only their paths

    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def where(self, *places: int) -> str:
        """The file and the position of one or two rows, for a message."""
        raise NotImplementedError

    def images(self, labels: Numbers, names: Names, places: Numbers) -> ImageFiles:
        """Those that it holds in these rows."""
        raise NotImplementedError


def refuse_unnamed_split(file: Path, others: Iterable[tuple[str, str]]) -> None:
    """`others` are the names and first cells of the ignored columns. With splits there, test images would train."""
    for name, cell in others:
        if cell and cell.lower() in SPLITS:
            raise InputError(
                f"{file}: the column {name!r} seems to hold splits. Name it as the benchmark's `split_column`, "
                "or remove it."
            )
