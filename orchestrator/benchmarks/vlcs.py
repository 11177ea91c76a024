"""VLCS, from Fang, Xu and Rockmore, "Unbiased Metric Learning" (ICCV 2013)."""

import os
from pathlib import Path
from typing import ClassVar

import numpy as np
from PIL import Image

from sdgbench.orchestrator.benchmarks.base import NO_LISTS
from sdgbench.orchestrator.benchmarks.class_folders import Transfer, split_sets
from sdgbench.orchestrator.data import folders
from sdgbench.orchestrator.data.images import Domain, ImageFiles, as_rgb, decoding, opened

_IMAGES = {"caltech101": 1415, "labelme": 2656, "sun09": 3282, "voc2007": 3376}
_OTHER_NAMES = {"caltech101": ("caltech",), "sun09": ("sun",), "voc2007": ("pascal", "voc")}
_PARTS = ("train", "crossval", "test")
_END_OF_JPEG = b"\xff\xd9"


class _MaybeTruncated(ImageFiles):
    """Reads a JPEG file that ends early as DomainBed does, since leaving it out would change the domain's split."""

    def open(self, index: int) -> Image.Image:
        # Pillow's global LOAD_TRUNCATED_IMAGES appends the same marker.
        with decoding(self.path(index)), opened(self.read(index) + _END_OF_JPEG) as image:
            return as_rgb(image)


class VLCS(Transfer):
    """Five classes in photographs from four collections.

    It has PACS's recipe. A JPEG file that ends early is accepted, as in DomainBed, where other benchmarks refuse it.
    """

    name = "vlcs"
    title = "VLCS"
    domains = {"caltech101": "Caltech101", "labelme": "LabelMe", "sun09": "SUN09", "voc2007": "VOC2007"}
    official: ClassVar = {domain: {"test": count} for domain, count in _IMAGES.items()}
    sources = {domain: count * 9 // 10 for domain, count in _IMAGES.items()}
    classes = ("bird", "car", "chair", "dog", "person")

    def read(self, data: Path, domain: str) -> Domain:
        images, parts = self._images(data, domain)
        if not parts:
            sets = split_sets(images, *folders.split_90_10(images))
            return Domain(sets, f"class folders in {images.root}", [NO_LISTS])
        train, val, test = (
            images.subset(np.flatnonzero(np.strings.startswith(images.names, os.fsencode(f"{part.name}/"))))
            for part in parts
        )
        note = "The copy that Dassl and JiGen use: a target is scored on its test folder, and not on all its images."
        return Domain({"train": train, "val": val, "test": test}, f"split folders in {images.root}", [note])

    def read_whole(self, data: Path, domain: str) -> Domain:
        images, parts = self._images(data, domain)
        note = "The copy that Dassl and JiGen use, whose files are not DomainBed's and so are split differently."
        return Domain({"all": images}, f"folders in {images.root}", [note] * bool(parts))

    def shortfalls(self, name: str, domain: Domain) -> list[str]:
        if NO_LISTS in domain.notes:
            return super().shortfalls(name, domain)
        found = sum(map(len, domain.sets.values()))
        note = f"{self.domains[name]} is not the official data: it has {found:,} images, not {_IMAGES[name]:,}."
        return [note] * (found != _IMAGES[name])

    def _images(self, data: Path, domain: str) -> tuple[ImageFiles, list[Path]]:
        """With the folders of its splits, if it has them. Those number the classes in place of naming them."""
        root = folders.inside(folders.dataset_folder(data, "VLCS"), "VLCS")
        folder = folders.needed_child(root, domain, *_OTHER_NAMES.get(domain, ()))
        parts = [folders.needed_child(folder, part) for part in _PARTS] if folders.child(folder, "train") else []
        by_number = {str(label): name for label, name in enumerate(self.classes)}
        images = folders.class_files(folder, self.classes, lambda name: by_number.get(name, folders.bare(name)), parts)
        folders.refuse_missing_classes(images, self.classes, self.classes)
        return _MaybeTruncated(images.labels, images.root, images.names), parts
