"""What PACS, Office-Home, DomainNet and users' folders share: class folders, and a pretrained network to fine-tune."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from sdgbench.orchestrator.benchmarks.domainbed import OffersDomainBed
from sdgbench.orchestrator.data.folders import bare, child, class_folders, refuse_missing_classes
from sdgbench.orchestrator.data.images import ImageFiles, ImageSet, Numbers


class Transfer(OffersDomainBed):
    # RSC's set-up, which CPerb's paper names for PACS. It gives none for the others.
    recipe: ClassVar = {"backbone": "resnet18", "lr": 0.004, "crop_area": 0.8, "flip": True}
    scales: ClassVar = {
        "paper": {"image_size": 224, "batch_size": 128, "epochs": 30, "schedule": "step", "evaluations": 30},
        "medium": {"image_size": 112, "batch_size": 128, "epochs": 20, "schedule": "step"},
        "small": {
            "image_size": 64,
            "batch_size": 32,
            "steps": 100,
            "schedule": "cosine",
            "eval_images": 500,
            "evaluations": 2,
        },
        "smoke": {
            "image_size": 64,
            "batch_size": 8,
            "steps": 3,
            "schedule": "cosine",
            "eval_images": 32,
            "weights": None,
        },
    }
    backbone_scales: ClassVar = {
        "resnet50": {
            "medium": {"steps": 100},
            "small": {"weights": "microsoft/resnet-50"},
            "smoke": {"image_size": 32},
        },
        "vit": {
            "paper": {"lr": 0.001, "batch_size": 64},
            "medium": {"lr": 0.001, "batch_size": 64, "steps": 50},
            # At 64 px only 16 tokens are left, too few for the pretrained network to recognise much.
            "small": {"lr": 0.005, "image_size": 96, "batch_size": 16, "steps": 40, "evaluations": 1},
            "smoke": {"lr": 0.001, "image_size": 32, "steps": 2},
        },
    }

    def folder_names(self, domain: str) -> tuple[str, ...]:
        """What toolkits call a domain's folder, apart from case and punctuation."""
        return (domain,)

    def refuse_uneven_classes(self, images: ImageFiles, root: Path) -> None:
        """A class that one domain in `root` has, all must have."""
        folders = [folder for domain in self.domains if (folder := child(root, *self.folder_names(domain)))]
        present = {name for folder in folders for name in class_folders(child(folder, "train") or folder)}
        refuse_missing_classes(images, self.classes, [name for name in self.classes if bare(name) in present])


def split_sets(images: ImageFiles, train: Numbers, val: Numbers) -> dict[str, ImageSet]:
    """As a target, a domain is tested on both parts."""
    both = np.union1d(train, val)
    test = images.subset(both)
    _ = test.fingerprint  # its parts inherit the files' checksums, so each file is read once
    return {"train": test.subset(both.searchsorted(train)), "val": test.subset(both.searchsorted(val)), "test": test}
