"""SYNTHIA, from Ros et al., "The SYNTHIA Dataset: A Large Collection of Synthetic Images for Semantic Segmentation of
Urban Scenes" (CVPR 2016), as set up for PDEN's Table 4.
"""

from pathlib import Path
from typing import ClassVar, Literal

from sdgbench.orchestrator.benchmarks.base import AVERAGE, Benchmark, Column
from sdgbench.orchestrator.data import synthia
from sdgbench.orchestrator.data.images import Domain, ImageSet
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import Evaluation, Metric, Tested
from sdgbench.orchestrator.evaluation.segmentation import mean_iou

_FRAMES = 900  # a fixed random sample of each sequence; PDEN's own sample is not published
_STRIDE = 32  # of the FCN's last map
_WEATHERS = "dawn", "fog", "night", "spring", "winter"
_PLACES = {
    "highway": ("01", "Highway", ("dawn", "fog", "spring")),
    "new_york": ("02", "New York", _WEATHERS),
    "old_town": ("04", "Old Town", _WEATHERS),
}
_SEQUENCES = {
    f"{place}_{weather}": (f"SYNTHIA-SEQS-{number}-{weather.upper()}", f"{heading} {weather.title()}")
    for place, (number, heading, weathers) in _PLACES.items()
    for weather in weathers
}
_SOURCES = {name: _FRAMES for name in _SEQUENCES if name.startswith("highway")}
_METRICS = {"scored": "mIoU", "ignored": "mIoU_without_void"}


class Synthia(Benchmark):
    """Segment traffic scenes: train on a highway in one weather, and test on two towns in five.

    It is scored by the mean intersection over union, mIoU. That comes from one confusion matrix for each domain, and is
    averaged over the classes that are present or predicted. A domain is a fixed random sample of at most 900 frames of
    its sequence. None validates, since frames held out of a video are near copies of those that are trained on.

    PDEN gives the size of 192 x 320, and its code has Adam without weight decay. The rest of the recipe is our choice.

    Args:
        void: Whether the score that tables show counts void as a class. Void is always trained as one and both scores
            are stored, so a change needs no new training.
    """

    name = "synthia"
    task = "segmentation"
    metrics = tuple(map(Metric, _METRICS.values()))
    title = "SYNTHIA"
    outside_id = ("void",)
    domains = {name: heading for name, (_, heading) in _SEQUENCES.items()}
    official: ClassVar = {name: {"train" if name in _SOURCES else "test": _FRAMES} for name in _SEQUENCES}
    sources = _SOURCES
    classes = synthia.CLASSES
    has_source_val = False  # frames held out of a video are near copies of those trained on

    recipe: ClassVar = {
        "backbone": "fcn",
        "batch_size": 8,
        "optimiser": "adam",
        "lr": 1e-4,
        "weight_decay": 0,
        "schedule": "constant",
        "flip": False,
    }
    scales: ClassVar = {
        "paper": {"image_size": 192, "epochs": 50, "evaluations": 5},
        "medium": {"image_size": 96, "steps": 400, "eval_images": 200},
        "small": {"image_size": 96, "steps": 100, "eval_images": 50, "weights": "microsoft/resnet-50"},
        "smoke": {"image_size": 32, "steps": 3, "train_images": 32, "eval_images": 2, "weights": None},
    }

    def __init__(self, *, void: Literal["scored", "ignored"] = "scored") -> None:
        self._void = void

    @classmethod
    def image_shape(cls, image_size: int) -> tuple[int, int]:
        """Whole cells of the last map, as near to 192 x 320 in aspect as they come."""
        if image_size % _STRIDE:
            raise InputError(f"image_size must be a multiple of {_STRIDE} for {cls.name}, and {image_size} is not")
        return image_size, round(image_size * 5 / 3 / _STRIDE) * _STRIDE

    def read(self, data: Path, domain: str) -> Domain:
        root = synthia.sequence_folder(data, _SEQUENCES[domain][0])
        (part,) = self.official[domain]
        return Domain({part: synthia.read_sequence(root, _FRAMES)}, f"left front frames and labels in {root}")

    def shortfalls(self, name: str, domain: Domain) -> list[str]:
        """A sequence need not show every class."""
        (found,) = map(len, domain.sets.values())
        return [f"{self.domains[name]} has {found} frames, not PDEN's {_FRAMES}."] if found < _FRAMES else []

    def targets(self, source: str) -> list[str]:
        return [domain for domain in self.domains if domain not in self.sources]

    def evaluations(self, source: str, images: int | None) -> list[Evaluation]:
        return [Evaluation(target, images, _METRICS[self._void]) for target in self.targets(source)]

    def score(self, target: str, sets: dict[str, ImageSet], model: Tested) -> dict[str, float]:
        counts = model.confusion(sets["test"])
        return {
            f"{_METRICS['scored']}/{target}": mean_iou(counts),
            f"{_METRICS['ignored']}/{target}": mean_iou(counts, ignored=synthia.VOID),
        }

    def columns(self, sources: list[str]) -> list[Column]:
        """A panel for each source: its targets, then their mean."""
        columns = []
        for source in sources:
            panel = self.domains[source]
            scores = {self.domains[target]: f"{_METRICS[self._void]}/{target}" for target in self.targets(source)}
            columns += [Column(f"{panel}: {heading}", {source: [score]}, panel) for heading, score in scores.items()]
            columns.append(Column(f"{panel}: {AVERAGE}", {source: list(scores.values())}, panel))
        return columns

    def describe_columns(self) -> str:
        void = "void is one of them" if self._void == "scored" else "void pixels are left out"
        return f"mIoU (%) on each target, by source, over the classes that are present or predicted; {void}."
