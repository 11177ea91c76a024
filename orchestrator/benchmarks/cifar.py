"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009) to their corrupted test sets (Hendrycks and Dietterich, ICLR 2019)."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from sdgbench.orchestrator.benchmarks.base import AVERAGE, Benchmark, Column, class_names
from sdgbench.orchestrator.data import cifar, corruptions, folders
from sdgbench.orchestrator.data.corruptions import ALL, SEVERITIES, STANDARD, Corrupted
from sdgbench.orchestrator.data.images import Domain, ImageFiles, ImageSet, fixed_sample
from sdgbench.orchestrator.data.simple_corruptions import SIMPLE, SimplyCorrupted
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.corruption import mean_accuracy
from sdgbench.orchestrator.evaluation.scores import SOURCE_VAL, Evaluation, Tested
from sdgbench.orchestrator.support.wording import plural

_CLEAN = "clean"
# The domains that are computed from the clean test set, and what their captions say.
_CAVEATS = {
    "computed": "The corruptions are computed here at ImageNet-C's strengths. At 32 px they are far harsher than "
    "CIFAR-C's, and not comparable with the released files.",
    "simple": "The corruptions are computed here at CIFAR-C's strengths. They are only the simple ones of its 19, so "
    "their means are not comparable with the released files.",
}


class CIFAR(Benchmark):
    """What CIFAR-10 and CIFAR-100 share.

    Args:
        corruptions: `released` reads the files of CIFAR-C. `simple` makes nine of its 19 corruptions from the clean
            test set, at CIFAR-C's strengths: Gaussian, shot, impulse and speckle noise, Gaussian blur, contrast,
            brightness, JPEG and pixelate. `computed` is another test, which applies all 19 at ImageNet-C's far harsher
            strengths, and needs the extra `corruptions` and the system's `libGL`. Neither is comparable with CIFAR-C.
        held_out: The number of training images that become a source validation set.
    """

    outside_id = ("corruptions",)
    official: ClassVar = {
        _CLEAN: {"train": 50_000, "test": 10_000},
        "corrupted": {f"{name}/{severity}": 10_000 for name in ALL for severity in SEVERITIES},
    }
    sources = {_CLEAN: 50_000}
    has_source_val = False  # the clean test set is not one: the targets are made from it
    averages_targets = False
    cited_table = "III"

    normalisation = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
    recipe: ClassVar = {
        "backbone": "wideresnet",
        "image_size": 32,
        "padding": 4,
        "flip": True,
        "lr": 0.1,
        "nesterov": True,
        "schedule": "cosine",
    }
    scales: ClassVar = {
        "paper": {"batch_size": 128, "epochs": 100, "evaluations": 10},
        "medium": {"batch_size": 128, "steps": 300, "eval_images": 1000},
        "small": {"batch_size": 32, "steps": 500, "lr": 0.05, "wideresnet.width": 2, "eval_images": 200},
        "smoke": {
            "batch_size": 8,
            "steps": 3,
            "wideresnet.depth": 10,
            "wideresnet.width": 1,
            "eval_images": 32,
            "weights": None,
        },
    }

    _archive: ClassVar[str]
    _batches: ClassVar[dict[str, list[str]]]
    _label_key: ClassVar[str]

    def __init__(
        self,
        *,
        corruptions: Literal["released", "computed", "simple"] = "released",
        held_out: Annotated[int, Field(ge=0, le=25_000)] = 0,
    ) -> None:
        self.held_out = held_out
        if held_out:
            vars(self).update(has_source_val=True, sources={_CLEAN: self.sources[_CLEAN] - held_out})
            self._split = cache(self._split_of)
        # Computed images are a domain of their own, so their scores never share a key or a cell with the released.
        self._target = "corrupted" if corruptions == "released" else corruptions
        self._corruptions = SIMPLE if corruptions == "simple" else ALL
        self._heading = self.name.upper() + ("-C" if corruptions == "released" else f" {corruptions}")
        self.domains = {_CLEAN: self.title, "corrupted": f"{self.title}-C"}

    def read(self, data: Path, domain: str) -> Domain:
        if domain == _CLEAN:
            return self._read_clean(data)
        if domain == "computed":
            note = f"Corruptions were computed with {corruptions.library_version()}."
            return self._computed(data, Corrupted, ALL, [note])
        if domain == "simple":
            return self._computed(data, SimplyCorrupted, SIMPLE, [])
        top = folders.dataset_folder(data, f"{self.title}-C", marks=["labels.npy", "*/labels.npy"])
        root = folders.inside(top, f"{self.title}-C")
        if any(root.glob("[!.]*.npy")):
            return Domain(dict(cifar.read_corrupted(root, ALL, len(self.classes))), f"arrays in {root}")
        sets = corruptions.read_folders(root, ALL, self._class_files)
        return Domain(sets, f"image folders in {root}", [self._exported(f"{self.title}-C")])

    @classmethod
    def can_validate(cls, settings: Mapping[str, Any]) -> bool:
        return cls.has_source_val or bool(settings.get("held_out"))

    def training_set(self, source: Domain, seed: int) -> ImageSet:
        return self._split(source.sets["train"])[0] if self.held_out else source.sets["train"]

    def test_sets(self, evaluation: Evaluation, domain: Domain, seed: int) -> dict[str, ImageSet]:
        if evaluation.domain == SOURCE_VAL and self.held_out:
            return {"test": self._split(domain.sets["train"])[1].sample(evaluation.images)}
        return super().test_sets(evaluation, domain, seed)

    def _split_of(self, images: ImageSet) -> tuple[ImageSet, ImageSet]:
        if self.held_out >= len(images):
            raise InputError(f"held_out {self.held_out:,} leaves none of the {len(images):,} images to train on")
        held = fixed_sample(len(images), self.held_out)
        return images.subset(np.setdiff1d(np.arange(len(images)), held)), images.subset(held)

    def shortfalls(self, name: str, domain: Domain) -> list[str]:
        return [] if name in _CAVEATS else super().shortfalls(name, domain)

    def targets(self, source: str) -> list[str]:
        return [_CLEAN, self._target]

    def expected_test_images(self, source: str, evaluation: Evaluation) -> int:
        if evaluation.domain == SOURCE_VAL and self.held_out:
            return min(self.held_out, evaluation.images or self.held_out)
        released = evaluation if evaluation.domain == _CLEAN else evaluation._replace(domain="corrupted")
        images = super().expected_test_images(source, released)
        return images * len(SIMPLE) // len(ALL) if evaluation.domain == "simple" else images

    def score(self, target: str, sets: dict[str, ImageSet], model: Tested) -> dict[str, float]:
        if target in (_CLEAN, SOURCE_VAL):
            return super().score(target, sets, model)
        each = {name: model.accuracy(images) for name, images in sets.items()}
        names = SIMPLE if target == "simple" else ALL
        means = {f"level_{severity}": mean_accuracy(each, names, [severity]) for severity in SEVERITIES}
        if names == ALL:
            means["standard_15"] = mean_accuracy(each, STANDARD)
        named = {f"accuracy/{target}/{name}": value for name, value in (each | means).items()}
        return named | {f"accuracy/{target}": mean_accuracy(each, names)}

    def columns(self, sources: list[str]) -> list[Column]:
        heading, score = self._heading, f"accuracy/{self._target}"
        levels = [Column(f"{heading} Level {s}", {_CLEAN: [f"{score}/level_{s}"]}, group=heading) for s in SEVERITIES]
        return [*levels, Column(f"{heading} {AVERAGE}", {_CLEAN: [score]}, group=heading)]

    def further_columns(self, sources: list[str]) -> list[Column]:
        """Each corruption at the highest severity, as in PDEN's Table 3."""
        panels = {f"{self._heading} Level 5, {group}": names for group, names in corruptions.GROUPS.items()}
        return [
            Column(f"{panel}: {name.replace('_', ' ')}", {_CLEAN: [f"accuracy/{self._target}/{name}/5"]}, panel)
            for panel, names in panels.items()
            for name in names
            if name in self._corruptions
        ]

    def describe_columns(self) -> str:
        sentence = f"Mean accuracy (%) over {plural(len(self._corruptions), 'corruption')} at each severity."
        if self.held_out:
            sentence += f" {self.held_out:,} training images are held out for validation."
        return f"{sentence} {_CAVEATS[self._target]}" if self._target in _CAVEATS else sentence

    def _computed(self, data: Path, kind: type[Corrupted], names: Sequence[str], notes: list[str]) -> Domain:
        clean = self._read_clean(data).sets["test"]
        sets: dict[str, ImageSet] = {
            f"{name}/{level}": kind(clean.labels, clean, name, level) for name in names for level in SEVERITIES
        }
        return Domain(sets, "computed from the clean test set", notes)

    def _read_clean(self, data: Path) -> Domain:
        root = folders.inside(folders.dataset_folder(data, self._archive, self.name), self._archive)
        sets: dict[str, ImageSet] = {}
        if folders.child(root, "train") is None:
            for part, names in self._batches.items():
                sets[part] = cifar.read_batches([root / name for name in names], self._label_key, len(self.classes))
            return Domain(sets, f"pickled batches in {root}")
        for part in self._batches:
            sets[part] = images = self._class_files(folders.needed_child(root, part))
            folders.refuse_missing_classes(images, self.classes, self.classes)
        return Domain(sets, f"image folders in {root}", [self._exported(self.title)])

    def _class_files(self, folder: Path) -> ImageFiles:
        """Class folders are called `cat`, or by the label as Dassl writes it: `003` or `003_cat`."""
        by_number = {str(label): name for label, name in enumerate(self.classes)}

        def spelling(name: str) -> str:
            number = name.partition("_")[0]
            return folders.bare(by_number.get(str(int(number)), name) if number.isdecimal() else name)

        return folders.class_files(folder, self.classes, spelling)

    @staticmethod
    def _exported(what: str) -> str:
        return f"{what} was read from exported image files, whose pixels differ from the originals if they are JPEGs."


class CIFAR10(CIFAR):
    """Train on CIFAR-10, and test on 19 corruptions of its test set at 5 severities.

    A column is the mean over the 19 corruptions at one severity. All 95 accuracies are logged too, as are the mean of
    the standard 15 corruptions and the accuracy on clean images. The clean test set cannot validate, because the
    targets are made from it.

    The recipe follows ME-ADA, as CPerb's paper does. That paper names no size for its WideResNet, so `table-03` and
    `figure-05` train ME-ADA's 40-2, at every scale. Other sweeps get PDEN's 16-4, or the scale's smaller one. The 300
    steps of `medium` are less than one epoch.
    """

    name = "cifar10"
    title = "CIFAR-10"
    classes = class_names("cifar10")
    _archive = "cifar-10-batches-py"
    _batches: ClassVar = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
    _label_key = "labels"


class CIFAR100(CIFAR):
    """Train on CIFAR-100, and test on 19 corruptions of its test set at 5 severities.

    It is scored and trained as `cifar10` is.
    """

    name = "cifar100"
    title = "CIFAR-100"
    classes = class_names("cifar100")
    _archive = "cifar-100-python"
    _batches: ClassVar = {"train": ["train"], "test": ["test"]}
    _label_key = "fine_labels"
