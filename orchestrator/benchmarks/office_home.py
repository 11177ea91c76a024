"""Office-Home, from Venkateswara et al., "Deep Hashing Network for Unsupervised Domain Adaptation" (CVPR 2017)."""

import os
from pathlib import Path
from typing import ClassVar

import numpy as np

from sdgbench.orchestrator.benchmarks.base import NO_LISTS, class_names
from sdgbench.orchestrator.benchmarks.class_folders import Transfer, split_sets
from sdgbench.orchestrator.data import folders
from sdgbench.orchestrator.data.images import Domain

_IMAGES = {"art": 2427, "clipart": 4365, "product": 4439, "real_world": 4357}
_ARCHIVE = "OfficeHomeDataset_10072016"


class OfficeHome(Transfer):
    """65 classes of everyday objects in four domains; train on one and test on the other three.

    CPerb's paper gives no recipe, so it has PACS's, with ResNet-50.
    """

    name = "office-home"
    title = "Office-Home"
    domains = {"art": "Art", "clipart": "Clipart", "product": "Product", "real_world": "Real-World"}
    official: ClassVar = {domain: {"test": count} for domain, count in _IMAGES.items()}
    sources = {domain: count * 9 // 10 for domain, count in _IMAGES.items()}
    classes = class_names("office-home")
    cited_table = "XI"
    recipe: ClassVar = Transfer.recipe | {"backbone": "resnet50"}

    def folder_names(self, domain: str) -> tuple[str, ...]:
        return (domain, "real") if domain == "real_world" else (domain,)

    def read(self, data: Path, domain: str) -> Domain:
        root = folders.inside(folders.dataset_folder(data, _ARCHIVE, "office_home", "office_home_dg"), _ARCHIVE)
        folder = folders.needed_child(root, *self.folder_names(domain))
        train = folders.child(folder, "train")
        parts = [train, folders.needed_child(folder, "val")] if train else []
        present = folders.class_files(folder, self.classes, parts=parts)
        self.refuse_uneven_classes(present, root)
        if train is None:
            return Domain(split_sets(present, *folders.split_90_10(present)), f"class folders in {folder}", [NO_LISTS])
        trains = np.strings.startswith(present.names, os.fsencode(f"{train.name}/"))
        sets = split_sets(present, np.flatnonzero(trains), np.flatnonzero(~trains))
        return Domain(sets, f"train and val folders in {folder}", ["No official lists: Dassl's train and val split."])
