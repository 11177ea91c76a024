"""PACS, from Li et al., "Deeper, Broader and Artier Domain Generalization" (ICCV 2017)."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from sdgbench.orchestrator.benchmarks.base import NO_LISTS
from sdgbench.orchestrator.benchmarks.class_folders import Transfer, split_sets
from sdgbench.orchestrator.data import folders, lists
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import Domain, ImageFiles
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.recipe import Recipe

_NATIVE_SIZE = 227
_DAMAGED_SKETCH = "n02103406_4068-1.png"
_LISTS = "correct_txt_lists", "pacs_label"  # folders that may also lie beside the dataset's
_WITH_LISTS = ["*/*_kfold.txt"]
_DASSL = {"batch_size": 64, "epochs": 50, "lr": 0.001, "schedule": "cosine", "crop_area": 1, "recipe.translation": 0.5}


class PACS(Transfer):
    """Seven classes as art paintings, cartoons, photos and sketches; train on one and test on the other three.

    At `paper` and `medium` scale the recipe is Dassl's. CPerb's paper names RSC's, but Dassl's comes nearer to its
    numbers from Photo. The one for `vit` is our choice. Crops at 224 px come from the dataset's own 227 px. Table I's
    caption calls its columns test domains, but the paper's text treats them as sources, and so do we.
    """

    name = "pacs"
    title = "PACS"
    domains = {"art_painting": "Art", "cartoon": "Cartoon", "photo": "Photo", "sketch": "Sketch"}
    official: ClassVar = {
        "art_painting": {"train": 1840, "val": 208, "test": 2048},
        "cartoon": {"train": 2107, "val": 237, "test": 2344},
        "photo": {"train": 1499, "val": 171, "test": 1670},
        "sketch": {"train": 3531, "val": 398, "test": 3929},
    }
    sources = {domain: counts["train"] for domain, counts in official.items()}
    classes = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")
    cited_table = "I"
    has_square_images = True
    scales: ClassVar = Transfer.scales | {scale: Transfer.scales[scale] | _DASSL for scale in ("paper", "medium")}
    # CPerb needs this many to come near ERM on the sources' validation, and more would pass 15 minutes on a core.
    backbone_scales: ClassVar = Transfer.backbone_scales | {"resnet18": {"small": {"steps": 500}}}

    def training_framing(self, recipe: Recipe) -> Framing:
        framing = super().training_framing(recipe)
        return Framing(_NATIVE_SIZE, _NATIVE_SIZE) if recipe.image_size <= _NATIVE_SIZE < framing.height else framing

    def read(self, data: Path, domain: str) -> Domain:
        # The authors' archive unpacks as kfold, with no folder around it.
        unwrapped = folders.child(data, "pacs", marks=_WITH_LISTS) is None and folders.child(data, "kfold") is not None
        top = data if unwrapped else folders.dataset_folder(data, "pacs", marks=_WITH_LISTS)
        root = folders.inside(top, "kfold", "images")
        present = folders.class_files(folders.needed_child(root, domain), self.classes)
        present = _without_damaged_sketch(present)
        self.refuse_uneven_classes(present, root)
        splits = folders.child(top, "splits", *_LISTS) or folders.child(data, *_LISTS)
        if splits is None:
            sets = split_sets(present, *folders.split_90_10(present))
            return Domain(sets, f"class folders in {present.root}, without lists", [NO_LISTS])
        train, val = (
            lists.listed(splits / f"{domain}_{part}_kfold.txt", present, first_label=1, optional=[_DAMAGED_SKETCH])
            for part in ("train", "crossval")
        )
        lists.refuse_overlap(present, train, val)
        return Domain(split_sets(present, train, val), f"class folders in {present.root}, with the lists in {splits}")


def _without_damaged_sketch(images: ImageFiles) -> ImageFiles:
    """In Dassl's copy one listed sketch does not decode. Captions then show the smaller count."""
    for index in np.flatnonzero(np.strings.endswith(images.names, f"/{_DAMAGED_SKETCH}".encode())):
        try:
            images.open(int(index))
        except InputError:
            return images.subset(np.delete(np.arange(len(images)), index))
    return images
