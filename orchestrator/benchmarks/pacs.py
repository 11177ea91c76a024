"""PACS, from Li et al., "Deeper, Broader and Artier Domain Generalization" (ICCV 2017)."""

from pathlib import Path
from typing import ClassVar

from models.backbone import IMAGENET
from orchestrator.benchmarks.base import Benchmark
from orchestrator.data.folders import Labelled, child, class_files, image_set, listed_files, split_90_10
from orchestrator.data.images import Dataset, ImageSet
from orchestrator.errors import InputError

_NATIVE_SIZE = 227
_DOMAIN_IMAGES = {"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929}
_LAYOUT = "pacs/images/<domain>/<class>/<image>, with the official lists in pacs/splits"


class PACS(Benchmark):
    """Seven classes as art paintings, cartoons, photos and sketches; train on one and test on the other three."""

    name = "pacs"
    domains: ClassVar = {"art_painting": "Art", "cartoon": "Cartoon", "photo": "Photo", "sketch": "Sketch"}
    sources: ClassVar = {"art_painting": 1840, "cartoon": 2107, "photo": 1499, "sketch": 3531}
    classes = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")
    normalisation = IMAGENET
    cited_table = "I"
    # CPerb follows RSC's set-up.
    recipe: ClassVar = {"backbone": "resnet18", "lr": 0.004, "crop_area": 0.8, "flip": True}
    scales: ClassVar = {
        "paper": {"image_size": 224, "batch_size": 128, "epochs": 30, "schedule": "step", "evaluations": 30},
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

    def training_size(self, image_size: int) -> int:
        return min(_NATIVE_SIZE, super().training_size(image_size))

    def read(self, data: Path | None) -> Dataset:
        if data is None:
            raise InputError(f"PACS needs --data or SDGBENCH_DATA: the folder that holds {_LAYOUT}")
        root = child(data, "pacs") or data
        images = child(root, "images") or child(root, "kfold") or root
        lists = child(root, "splits") or child(root, "correct_txt_lists")
        folders = {domain: child(images, domain) for domain in self.domains}
        if not any(folders.values()):
            raise InputError(f"PACS is not in {data}. Expected {_LAYOUT}.")
        sets: dict[str, ImageSet] = {}
        for domain, folder in folders.items():
            if folder is None:
                raise InputError(f"PACS in {images} lacks the domain {domain!r}")
            present = class_files(folder, self.classes)
            train, val = _official_split(lists, domain, present) if lists else split_90_10(present)
            # The official test list of a domain is its other two lists together.
            for split, labelled in {"train": train, "val": val, "test": train + val}.items():
                sets[f"{domain}/{split}"] = image_set(labelled)
        notes = [] if lists else ["The official lists were not at hand: a fixed 90/10 split by class and sorted name."]
        for domain, official in self.sources.items():
            if (found := len(sets[f"{domain}/test"])) != _DOMAIN_IMAGES[domain]:
                notes.append(f"{self.domains[domain]} has {found} images, not the official {_DOMAIN_IMAGES[domain]}.")
            elif lists and (found := len(sets[f"{domain}/train"])) != official:
                notes.append(f"{self.domains[domain]} has {found} training images, not the official {official}.")
        return Dataset(sets, notes)


def _official_split(lists: Path, domain: str, present: Labelled) -> tuple[Labelled, Labelled]:
    train, val = (
        listed_files(lists / f"{domain}_{split}_kfold.txt", present, first_label=1) for split in ("train", "crossval")
    )
    if shared := set(train) & set(val):
        raise InputError(f"{min(shared)[1]} is in both the train and the crossval list in {lists}")
    return train, val
