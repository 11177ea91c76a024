"""Evaluating a run's model."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from models.backbone import Backbone
from orchestrator.benchmarks.base import Benchmark
from orchestrator.data.cache import Cache
from orchestrator.data.framing import Framing
from orchestrator.data.images import ImageSet
from orchestrator.evaluation.accuracy import accuracy
from orchestrator.evaluation.scores import TARGET_MEAN, Evaluation, score_key
from orchestrator.evaluation.segmentation import confusion
from orchestrator.planning.plan import PlannedRun
from orchestrator.planning.spec import RunSpec
from orchestrator.training.batches import evaluation_batches
from orchestrator.training.device import Device
from orchestrator.training.inputs import Dataset, Framed


def due(run: PlannedRun, benchmark: Benchmark, scheduled: bool, stage: int | None) -> list[Evaluation]:
    """What to score after a step, which may be one of the evenly spaced ones and may end a stage."""
    usual = scheduled or (stage is not None and benchmark.scores_every_stage)
    wanted = [each for each in run.evaluations if (usual if each.stage is None else each.stage == stage)]
    return list(dict.fromkeys(each._replace(stage=None) for each in wanted))


def score(
    model: Backbone, spec: RunSpec, evaluations: list[Evaluation], dataset: Dataset, cache: Cache, device: Device
) -> dict[str, float]:
    """The evaluations, and the mean over targets. Leaves the model in evaluation mode."""
    benchmark = dataset.benchmark
    model.eval()
    scores: dict[str, float] = {}
    for evaluation in evaluations:
        sets, framing = dataset.testing(spec, evaluation)
        named = benchmark.score(evaluation.domain, sets, _Tested(model, framing, cache.shared_by(len(sets)), device))
        scores |= {score_key(name, evaluation.images): value for name, value in named.items()}
    for size, metric in {(each.images, each.metric) for each in evaluations if benchmark.averages_targets}:
        keys = [Evaluation(target, size, metric).key for target in benchmark.targets(spec.source)]
        if all(key in scores for key in keys):
            scores[Evaluation(TARGET_MEAN, size, metric).key] = fmean(scores[key] for key in keys)
    return scores


@dataclass(frozen=True)
class _Tested:
    model: Backbone
    framing: Framing
    cache: Cache
    device: Device

    def accuracy(self, images: ImageSet, among: Sequence[int] | None = None) -> float:
        batches = evaluation_batches(Framed(images, self.framing), self.cache, self.device)
        with torch.no_grad(), self.device.autocast():
            return accuracy(((self.model(batch), labels) for batch, labels in batches), among)

    def embeddings(self, images: ImageSet) -> Tensor:
        batches = evaluation_batches(Framed(images, self.framing), self.cache, self.device)
        with torch.no_grad(), self.device.autocast():
            return torch.cat([self.model.embed(batch) for batch, _ in batches])

    def confusion(self, images: ImageSet) -> Tensor:
        batches = evaluation_batches(Framed(images, self.framing), self.cache, self.device)
        with torch.no_grad(), self.device.autocast():
            return confusion((self.model(batch), masks) for batch, masks in batches)
