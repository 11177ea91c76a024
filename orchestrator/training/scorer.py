"""Evaluating a run's model."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import groupby
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from sdgbench.models.backbone import Backbone
from sdgbench.models.norms import folded
from sdgbench.models.pooling import quick_max_pooling
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageSet, Numbers
from sdgbench.orchestrator.data.joined import JoinedSet
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.accuracy import Predictions, predict
from sdgbench.orchestrator.evaluation.class_scores import BALANCED, Rescored, class_table, further_scores, renamed
from sdgbench.orchestrator.evaluation.prediction_files import encode, predictions_name
from sdgbench.orchestrator.evaluation.scores import (
    PER_CLASS,
    POOLED,
    SOURCE_VAL,
    TARGET_MEAN,
    Evaluation,
    ScoreKey,
    pooled,
)
from sdgbench.orchestrator.evaluation.segmentation import confusion
from sdgbench.orchestrator.runs.training_setup import training_setup
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.training import seeding
from sdgbench.orchestrator.training.adaptation import Adaptation, shuffled
from sdgbench.orchestrator.training.batches import evaluation_batches, weak_view_batches
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.inputs import Dataset, Framed

WeakView = Callable[[ImageSet], Iterator[tuple[Tensor, Tensor]]]


@contextmanager
def testing(model: Backbone, device: Device) -> Iterator[None]:
    """Leaves the model in evaluation mode."""
    model.eval()
    folding = folded(model) if model.is_ordinary else nullcontext()
    with torch.no_grad(), folding, quick_max_pooling(model), device.autocast():
        yield


class Scorer:
    def __init__(self, spec: RunSpec, dataset: Dataset, cache: Cache, device: Device) -> None:
        self.spec, self.device = spec, device
        self._dataset, self._cache = dataset, cache
        self._images, self._seconds = 0, 0.0
        self._shuffles: dict[Framed, JoinedSet] = {}  # kept, since a card holds a copy of each set that it is given
        self.step = 0  # that is being scored, for the draws of a validation set's weak view
        self._latest: dict[str, list[Predictions]] = {}  # of each domain's sets, by the name of its class table
        self._targets: dict[str, dict[str, tuple[ImageSet, Predictions]]] = {}  # by their predictions' name and set

    def score(
        self, model: Backbone, evaluations: list[Evaluation], adaptation: Adaptation | None = None
    ) -> dict[str, float]:
        """The evaluations, and their plain and pooled means over targets. Leaves the model in evaluation mode."""
        benchmark, clock = self._dataset.benchmark, time.perf_counter()
        scores: dict[str, float] = {}
        images: dict[str, int] = {}
        self._latest, self._targets = {}, {}
        # Every metric of the same predictions comes from one pass.
        passes: dict[Evaluation, list[Evaluation]] = {}
        for each in evaluations:
            passes.setdefault(each._replace(metric="accuracy") if each.metric in BALANCED else each, []).append(each)
        # An adapter needs its batch norms unfolded, and may take gradients.
        with nullcontext() if adaptation else testing(model, self.device):
            for evaluation, asked in passes.items():
                sets, tested = self.tested(model, asked[0], adaptation)
                if asked[0].domain == SOURCE_VAL and self._dataset.splits.augments_validation and not adaptation:
                    tested = replace(tested, weak_view=self._weak_view())
                named = self._mean_scores(asked, tested)
                scores |= {str(ScoreKey.named(name, evaluation.images)): value for name, value in named.items()}
                if benchmark.task == "classification" and not evaluation.is_of_sources:
                    name = predictions_name(ScoreKey(evaluation.metric, evaluation.domain, images=evaluation.images))
                    self._targets[name] = tested.by_image(sets)
                self._images += 0 if adaptation else sum(map(len, sets.values()))
                if evaluation.metric == "accuracy" and sets.keys() == {"test"} and not evaluation.is_of_sources:
                    images[evaluation.key] = self._dataset.whole_size(self.spec, evaluation.domain)
        self._seconds += 0 if adaptation else time.perf_counter() - clock
        kinds = {(each.images, each.metric) for each in [*evaluations, *passes]}
        for size, metric in kinds if benchmark.averages_targets else ():
            keys = [Evaluation(target, size, metric).key for target in self._dataset.splits.targets(self.spec.sources)]
            if all(key in scores for key in keys):
                scores[Evaluation(TARGET_MEAN, size, metric).key] = fmean(scores[key] for key in keys)
            if all(key in scores and key in images for key in keys):
                together = pooled([scores[key] for key in keys], [images[key] for key in keys])
                scores[str(ScoreKey(metric, TARGET_MEAN, (POOLED,), size))] = together
        return scores

    def class_tables(self) -> dict[str, str]:
        """Each class's scores in the latest call of `score`, as CSV for each domain."""
        return {name: class_table(found, self._dataset.benchmark.classes) for name, found in self._latest.items()}

    def prediction_files(self) -> dict[str, bytes]:
        """Those of each target in the latest call of `score`."""
        classes = self._dataset.benchmark.classes if self._targets else ()
        return {name: encode(self.step, classes, sets) if sets else b"" for name, sets in self._targets.items()}

    def _mean_scores(self, asked: list[Evaluation], tested: "_Tested") -> dict[str, float]:
        """Every source and every group of augmentations weighs the same, however many images it has."""
        domain, parts = asked[0].domain, self._dataset.test_parts(self.spec, asked[0])
        if "" in parts:
            return self._named_scores(asked, parts[""], tested)
        plain = [each._replace(domain=SOURCE_VAL) for each in asked]
        table, latest = str(ScoreKey(PER_CLASS, domain, images=asked[0].images)), dict(self._latest)
        by_part = {part: self._named_scores(plain, sets, tested) for part, sets in parts.items()}
        self._latest = latest | ({table: list(tested.predictions.values())} if tested.predictions else {})
        named = {}
        for name in next(iter(by_part.values())):
            own = name.replace(SOURCE_VAL, domain, 1)
            named[own] = fmean(scores[name] for scores in by_part.values())
            if any(name == f"{each.metric}/{SOURCE_VAL}" for each in asked):
                for detail, alike in groupby(by_part, lambda part: part.partition("/")[0]):
                    named[f"{own}/{detail}"] = fmean(by_part[part][name] for part in alike)
        return named

    def _weak_view(self) -> "WeakView":
        recipe = training_setup(self.spec, self._dataset.benchmark).recipe
        framing, shape = self._dataset.splits.training_framing(recipe), self._dataset.benchmark.image_shape
        generator = seeding.generator(self.spec.seed, "validation", self.step)
        return lambda images: weak_view_batches(
            Framed(images, framing), shape(recipe.image_size), recipe, generator, self._cache, self.device
        )

    def _named_scores(self, asked: list[Evaluation], sets: dict[str, ImageSet], tested: "_Tested") -> dict[str, float]:
        """The benchmark's own, which win over any that we add."""
        benchmark, domain = self._dataset.benchmark, asked[0].domain
        named = benchmark.score(domain, sets, tested)
        if benchmark.task != "classification" or not sets or not tested.predictions.keys() >= set(sets.values()):
            return named
        found = [tested.predictions[images] for images in sets.values()]
        self._latest[str(ScoreKey(PER_CLASS, domain, images=asked[0].images))] = found
        named = named | {name: value for name, value in further_scores(domain, found).items() if name not in named}
        for metric in (each.metric for each in asked if each.metric in BALANCED):
            if f"{metric}/{domain}" not in named:
                again = benchmark.score(domain, sets, Rescored(tested.predictions, metric))
                named |= {renamed(name, metric): value for name, value in again.items() if name.startswith("accuracy/")}
        return named

    def validation_loss(self, model: Backbone, images: int | None) -> float:
        """The mean cross-entropy on the source's validation set. Leaves the model in evaluation mode."""
        if not self._dataset.benchmark.has_source_val:
            raise InputError(f"{self._dataset.benchmark.name} has no source validation set to take a loss on")
        sets, tested = self.tested(model, Evaluation(SOURCE_VAL, images))
        with testing(model, self.device):
            return fmean(map(tested.loss, sets.values()))

    def speed(self) -> dict[str, float]:
        return {"speed/test_images_per_second": self._images / self._seconds} if self._images else {}

    def tested(
        self, model: Backbone, evaluation: Evaluation, adaptation: Adaptation | None = None
    ) -> tuple[dict[str, ImageSet], "_Tested"]:
        sets, framing = self._dataset.testing(self.spec, evaluation)
        cache = self._cache.shared_by(len(sets))
        return sets, _Tested(model, framing, cache, self.device, adaptation, self.spec.seed, shuffles=self._shuffles)


@dataclass(frozen=True)
class _Tested:
    """For use inside `testing`, unless it adapts."""

    model: Backbone
    framing: Framing
    cache: Cache
    device: Device
    adaptation: Adaptation | None = None
    seed: int = 0
    weak_view: WeakView | None = None
    shuffles: dict[Framed, JoinedSet] = field(default_factory=dict)
    predictions: dict[ImageSet, Predictions] = field(default_factory=dict)  # of the sets whose accuracy was asked for
    orders: dict[ImageSet, Numbers] = field(default_factory=dict)  # of the sets that were shuffled

    def logits(self, images: ImageSet) -> Iterator[tuple[Tensor, Tensor]]:
        """Of each batch, with its labels. An adapter's come in an order of its own."""
        if self.adaptation:
            source = Framed(images, self.framing)
            self.orders[images] = shuffled(source, self.cache, self.adaptation.seed)
            return self.adaptation.logits(self.model, source, self.orders[images], self.cache, self.device)
        if size := self.model.shuffled_test_batch:
            # A folder is sorted by class, and a batch of one class would give its class away.
            return ((self.model(batch), labels) for batch, labels in self._shuffled(images, size))
        return ((self.model(batch), labels) for batch, labels in self.batches(images))

    def _shuffled(self, images: ImageSet, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        if (source := Framed(images, self.framing)) not in self.shuffles:
            self.shuffles[source] = JoinedSet.of([images]).subset(shuffled(source, self.cache, self.seed))
        self.orders[images] = self.shuffles[source].chosen
        for batch, labels in self.batches(self.shuffles[source]):
            yield from zip(batch.split(size), labels.split(size), strict=True)

    def loss(self, images: ImageSet) -> float:
        losses = [cross_entropy(logits.float(), labels) * len(labels) for logits, labels in self.logits(images)]
        return torch.stack(losses).sum().item() / len(images)

    def batches(self, images: ImageSet) -> Iterator[tuple[Tensor, Tensor]]:
        if self.weak_view:
            return self.weak_view(images)
        return evaluation_batches(Framed(images, self.framing), self.cache, self.device)

    def accuracy(self, images: ImageSet, among: Sequence[int] | None = None) -> float:
        self.predictions[images] = predict(self.logits(images), among)
        return self.predictions[images].accuracy()

    def by_image(self, sets: dict[str, ImageSet]) -> dict[str, tuple[ImageSet, Predictions]]:
        """Each set with its predictions, in the order of its images. None unless all have finite ones."""
        ordered = {}
        for name, images in sets.items():
            if (found := self.predictions.get(images)) is None or np.isnan(found.confidences).any():
                return {}
            back = np.argsort(self.orders[images]) if images in self.orders else slice(None)
            ordered[name] = images, Predictions(found.labels[back], found.predicted[back], found.confidences[back])
        return ordered

    def embeddings(self, images: ImageSet) -> Tensor:
        if self.adaptation:
            raise InputError(f"{self.adaptation.part.name} adapts predictions, and this benchmark scores embeddings")
        return torch.cat([self.model.embed(batch) for batch, _ in self.batches(images)])

    def confusion(self, images: ImageSet) -> Tensor:
        return confusion(self.logits(images))
