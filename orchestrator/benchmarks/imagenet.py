"""ImageNet (Russakovsky et al., 2015) to ImageNet-C (Hendrycks and Dietterich, 2019), ImageNet-A (Hendrycks et al.,
2021) and Stylized-ImageNet (Geirhos et al., 2019).
"""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from sdgbench.orchestrator.benchmarks.base import Benchmark, Column, class_names
from sdgbench.orchestrator.data import corruptions, folders
from sdgbench.orchestrator.data.corruptions import SEVERITIES, STANDARD
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.imagenet import read_flat, read_sorted
from sdgbench.orchestrator.data.images import Domain, ImageSet
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.corruption import mean_corruption_error
from sdgbench.orchestrator.evaluation.scores import Evaluation, Tested
from sdgbench.orchestrator.recipe import Recipe

_CLASSES = class_names("imagenet")
_IN_A = set(class_names("imagenet-a"))
A_LABELS = [label for label, name in enumerate(_CLASSES) if name in _IN_A]
_SOURCE, _C, _A = "imagenet", "imagenet-c", "imagenet-a"


class ImageNet(Benchmark):
    """Train from scratch on ImageNet; test on corrupted, adversarially chosen, stylized and clean images.

    ImageNet-C is scored by the mean corruption error, mCE, for which lower is better. Each of 15 corruptions' errors is
    divided by AlexNet's, and mCE is the mean of those ratios. On ImageNet-A, the model predicts among that set's 200
    classes. The clean test images cannot validate, because two targets are made from them.

    CPerb's paper gives no recipe, so it has that of AdvProp's PyTorch port. ImageNet cannot be learnt in the 150 steps
    of `medium`. Training crops come from the original image, since they can be very small. The test images, and
    ImageNet-A's, are resized and then cropped at the centre. ImageNet-C and Stylized-ImageNet come already cropped.
    """

    name = "imagenet"
    title = "ImageNet"
    domains = {_C: "ImageNet-C", _A: "ImageNet-A", "stylized": "Stylized-ImageNet", _SOURCE: "ImageNet"}
    official: ClassVar = {
        _SOURCE: {"train": 1_281_167, "test": 50_000},
        _C: {f"{name}/{severity}": 50_000 for name in STANDARD for severity in SEVERITIES},
        _A: {"test": 7500},
        "stylized": {"test": 50_000},
    }
    sources = {_SOURCE: 1_281_167}
    classes = _CLASSES
    has_source_val = False  # two of the targets are made from the validation set
    averages_targets = False
    cited_table = "VIII"

    normalisation = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
    # CPerb gives no recipe. This one is from the PyTorch port of AdvProp, whose results are close to Table VIII's.
    recipe: ClassVar = {"backbone": "resnet50", "weights": None, "weight_decay": 1e-4, "crop_area": 0.08, "flip": True}
    scales: ClassVar = {
        "paper": {
            "image_size": 224,
            "batch_size": 256,
            "epochs": 105,
            "lr": 0.1,
            "schedule": "step",
            "drops": [epoch / 105 for epoch in (30, 60, 90, 100)],
        },
        "medium": {
            "image_size": 64,
            "batch_size": 256,
            "steps": 150,
            "train_images": 20_000,
            "lr": 0.1,
            "schedule": "step",
            "drops": [epoch / 105 for epoch in (30, 60, 90, 100)],
            "eval_images": 500,
        },
        "small": {
            "image_size": 64,
            "batch_size": 32,
            "steps": 600,
            "train_images": 20_000,
            "lr": 0.0125,
            "schedule": "cosine",
            "eval_images": 200,
        },
        "smoke": {
            "image_size": 32,
            "batch_size": 8,
            "steps": 3,
            "train_images": 64,
            "lr": 0.001,
            "schedule": "cosine",
            "eval_images": 32,
        },
    }

    def read(self, data: Path, domain: str) -> Domain:
        if domain == _SOURCE:
            return self._read_source(data)
        root = folders.dataset_folder(data, self.domains[domain])
        if domain == _C:
            sets = corruptions.read_folders(root, STANDARD, lambda folder: folders.class_files(folder, self.classes))
            return Domain(sets, f"corruption and severity folders in {root}")
        images = folders.class_files(folders.inside(root, "val"), self.classes)
        if domain == _A and (foreign := set(images.labels.tolist()) - set(A_LABELS)):
            raise InputError(f"{root} has the class {self.classes[min(foreign)]}, which is not one of ImageNet-A's 200")
        return Domain({"test": images}, f"class folders in {images.root}")

    def expected_labels(self, domain: str) -> Sequence[int]:
        return A_LABELS if domain == _A else super().expected_labels(domain)

    def training_framing(self, recipe: Recipe) -> Framing:
        # Crops this small must come from the original, not from a cached copy.
        return Framing(
            recipe.image_size, recipe.image_size, "random" if recipe.crop_area < 1 else "whole", recipe.crop_area
        )

    def test_framing(self, target: str, image_size: int) -> Framing:
        # The other two are already cropped.
        return Framing(image_size, image_size, "centre" if target in (_SOURCE, _A) else "whole")

    def targets(self, source: str) -> list[str]:
        return list(self.domains)

    def evaluations(self, source: str, images: int | None) -> list[Evaluation]:
        return [Evaluation(target, images, "mCE" if target == _C else "accuracy") for target in self.domains]

    def score(self, target: str, sets: dict[str, ImageSet], model: Tested) -> dict[str, float]:
        if target != _C:
            return {f"accuracy/{target}": model.accuracy(sets["test"], A_LABELS if target == _A else None)}
        each = {name: model.accuracy(images) for name, images in sets.items()}
        return {f"accuracy/{_C}/{name}": value for name, value in each.items()} | {
            f"mCE/{_C}": mean_corruption_error(each)
        }

    def columns(self, sources: list[str]) -> list[Column]:
        return [
            Column(self.domains[e.domain] + (" mCE" if e.domain == _C else ""), {_SOURCE: [e.key]})
            for e in self.evaluations(_SOURCE, None)
        ]

    def describe_columns(self) -> str:
        return (
            "mCE (lower is better) is on the released ImageNet-C, relative to AlexNet. "
            "The others are top-1 accuracy (%), among its 200 classes for ImageNet-A."
        )

    def _read_source(self, data: Path) -> Domain:
        root = top = folders.dataset_folder(data, "imagenet", "imagenet-1k", "ILSVRC2012", "ILSVRC")
        for names in [("ILSVRC", "ILSVRC2012", "images"), ("Data",), ("CLS-LOC",)]:
            root = folders.inside(root, *names)
        train = folders.class_files(folders.needed_child(root, "train"), self.classes)
        val = folders.needed_child(root, "val")
        if folders.class_folders(val).keys() & set(self.classes):
            return Domain({"train": train, "test": read_sorted(val, self.classes)}, f"class folders in {root}")
        test = read_flat(val, top.parent if top.name == "ILSVRC" else top, self.classes)
        return Domain({"train": train, "test": test}, f"class folders in {root}, with a flat validation folder")
