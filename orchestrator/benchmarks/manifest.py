"""A user's own dataset, as a list of its images."""

from pathlib import Path
from typing import Any

import numpy as np

from sdgbench.orchestrator.benchmarks.class_folders import split_sets
from sdgbench.orchestrator.benchmarks.domainbed import Protocol
from sdgbench.orchestrator.benchmarks.own_data import (
    TAKEN_NAMES,
    Label,
    OwnData,
    can_split,
    domain_name,
    refuse_other_spellings,
    unsplit_domain,
)
from sdgbench.orchestrator.data.folders import split_90_10
from sdgbench.orchestrator.data.images import Domain
from sdgbench.orchestrator.data.manifest import read_manifest
from sdgbench.orchestrator.data.manifest_table import TEST, TRAIN, UNSPLIT, VAL, Columns
from sdgbench.orchestrator.data.own_images import own_images
from sdgbench.orchestrator.errors import InputError


class Manifest(OwnData):
    """Your images, listed in CSV or Parquet with the columns path or image, domain, label and perhaps split.

    Args:
        path: The CSV file, the Parquet file, or the folder of Parquet shards.
        label: The dataset's name in the store, which is part of a run's id. `none` means a digest of the rows.
        root: Where the rows' paths start, seen from the file's folder or the folder of shards.
        image_column: The column with each image's path or bytes. `none` means `path`, or in Parquet also `image`.
        domain_column: The column with each image's domain. `none` means `domain`.
        label_column: The column with each image's class. `none` means `label`.
        split_column: The column that says `train`, `val` or `test`. `none` means `split`, if there is one.
    """

    name = "manifest"
    # They find the data, which the store knows by its fingerprints.
    outside_id = ("path", "root", "image_column", "domain_column", "label_column", "split_column")

    def __init__(
        self,
        *,
        path: Path,
        label: Label = None,
        root: str | None = None,
        image_column: str | None = None,
        domain_column: str | None = None,
        label_column: str | None = None,
        split_column: str | None = None,
        protocol: Protocol = "own",
    ) -> None:
        columns = Columns(image_column, domain_column, label_column, split_column)
        self._listing = listing = read_manifest(Path(path), root, columns)
        self.title = Path(path).stem if label in (None, listing.digest) else str(label)
        self.classes = listing.classes
        self._numbers: dict[str, int] = {}
        for number, spelled in enumerate(listing.domains):
            if (name := domain_name(spelled)) in TAKEN_NAMES:
                raise InputError(f"{path}: the name of the domain {spelled} is taken by a score. Rename it.")
            if (twin := self._numbers.setdefault(name, number)) != number:
                raise InputError(f"{path}: {listing.domains[twin]!r} and {spelled!r} could be one domain. Rename one.")
        self.domains = {name: listing.domains[number] for name, number in self._numbers.items()}
        rows = {name: listing.domain_numbers == number for name, number in self._numbers.items()}
        sizes = {name: _training_size(np.bincount(listing.splits[own], minlength=4)) for name, own in rows.items()}
        self.sources = {name: size for name, size in sizes.items() if size}

        if len(self.domains) < 2:
            raise InputError(f"{path} needs two or more domains, and has only {listing.domains[0]}")
        if len(self.classes) < 2:
            raise InputError(f"{path} has only one class, {self.classes[0]!r}, so every score would be 100")
        if not self.sources:
            raise InputError(f"{path} has no row whose split is train, so no domain can be a source")
        labels = {f"{path}: {self.domains[name]}": np.unique(listing.labels[own]) for name, own in rows.items()}
        refuse_other_spellings({name: [self.classes[label] for label in own] for name, own in labels.items()})

    @classmethod
    def simplify(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """A file's name would not do as the label: it is often images.csv, and changes when a spreadsheet saves it."""
        columns = Columns(*(settings[f"{role}_column"] for role in Columns._fields))
        label = settings["label"] or read_manifest(Path(settings["path"]), settings["root"], columns).digest
        return settings | {"label": label}

    def whole_size(self, domain: str) -> int:
        return int(np.sum(self._listing.domain_numbers == self._numbers[domain]))

    def read_whole(self, data: Path, domain: str) -> Domain:
        files, splits = self._listing.images(self._numbers[domain])
        images, heading = own_images(files), self.domains[domain]
        unused = "DomainBed's protocol draws its own splits, so the manifest's are not used."
        notes = [] if splits[0] == UNSPLIT else [unused]
        layout = f"rows of {heading} in {self._listing.table.path}"
        return Domain({"all": images}, layout, [*notes, *self.depth_notes(domain, images)])

    def read(self, data: Path, domain: str) -> Domain:
        files, splits = self._listing.images(self._numbers[domain])
        images, heading = own_images(files), self.domains[domain]
        layout, notes = f"rows of {heading} in {self._listing.table.path}", self.depth_notes(domain, images)
        train, val, test = (np.flatnonzero(splits == part) for part in (TRAIN, VAL, TEST))
        if splits[0] == UNSPLIT:
            return unsplit_domain(images, layout, notes)
        if len(test) and len(test) < len(images):
            notes.append(f"As a target, {heading} is scored on the manifest's test split.")
        if not len(train) or not (len(val) or can_split(images.subset(train))):
            return Domain({"test": images.subset(test) if len(test) else images}, layout, notes)
        if not len(val):
            train, val = (train[part] for part in split_90_10(images.subset(train)))
            notes.append(f"The last tenth of each class in the train split of {heading} is its validation set.")
        return Domain(
            split_sets(images, train, val) | ({"test": images.subset(test)} if len(test) else {}), layout, notes
        )


def _training_size(counts: np.ndarray[Any, Any]) -> int:
    """Roughly, from the rows of each split."""
    return int(counts[TRAIN] if counts[VAL] else -(-9 * (counts[UNSPLIT] + counts[TRAIN]) // 10))
