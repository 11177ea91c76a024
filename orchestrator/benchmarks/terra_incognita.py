"""TerraIncognita, from Beery, Van Horn and Perona, "Recognition in Terra Incognita" (ECCV 2018)."""

from pathlib import Path
from typing import ClassVar

from sdgbench.orchestrator.benchmarks.base import NO_LISTS
from sdgbench.orchestrator.benchmarks.class_folders import Transfer, split_sets
from sdgbench.orchestrator.data import folders
from sdgbench.orchestrator.data.images import Domain

# Of the copy behind DomainBed's table. A later download has 24,330 in all, and captions then say so.
_IMAGES = {"location_100": 4879, "location_38": 9767, "location_43": 4020, "location_46": 6122}


class TerraIncognita(Transfer):
    """Nine animals and empty scenes, from camera traps in four places, as DomainBed cuts it.

    It has PACS's recipe.
    """

    name = "terra-incognita"
    title = "TerraIncognita"
    domains = {name: name.replace("location_", "L") for name in _IMAGES}
    official: ClassVar = {domain: {"test": count} for domain, count in _IMAGES.items()}
    sources = {domain: count * 9 // 10 for domain, count in _IMAGES.items()}
    classes = ("bird", "bobcat", "cat", "coyote", "dog", "empty", "opossum", "rabbit", "raccoon", "squirrel")

    def read(self, data: Path, domain: str) -> Domain:
        root = folders.dataset_folder(data, "terra_incognita")
        images = folders.class_files(folders.needed_child(root, domain), self.classes)
        return Domain(split_sets(images, *folders.split_90_10(images)), f"class folders in {images.root}", [NO_LISTS])
