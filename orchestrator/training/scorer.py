"""Evaluating a run's model."""

from statistics import fmean

import torch

from models.backbone import Backbone
from orchestrator.data.images import Dataset
from orchestrator.evaluation.accuracy import accuracy
from orchestrator.evaluation.scores import TARGET_MEAN, Evaluation
from orchestrator.planning.catalog import BENCHMARKS
from orchestrator.planning.plan import PlannedRun
from orchestrator.training.batches import CachedImages
from orchestrator.training.device import Device
from orchestrator.training.inputs import evaluation_images
from orchestrator.training.job import Site

_BATCH_SIZE = 128


class Scorer:
    def __init__(self, run: PlannedRun, dataset: Dataset, site: Site, device: Device) -> None:
        self._device = device
        self._targets = BENCHMARKS.build(run.spec.benchmark).targets(run.spec.source)
        self._sets = {
            evaluation: CachedImages(images, size, site.cache, device)
            for evaluation, (images, size) in evaluation_images(run, dataset).items()
        }

    def score(self, model: Backbone) -> dict[str, float]:
        """Every evaluation of the run, and the mean over targets. Leaves the model in evaluation mode."""
        model.eval()
        with torch.no_grad(), self._device.autocast():
            scores = {e: accuracy(model, images.in_order(_BATCH_SIZE)) for e, images in self._sets.items()}
        for size in {evaluation.images for evaluation in scores}:
            parts = [Evaluation(target, size) for target in self._targets]
            if all(part in scores for part in parts):
                scores[Evaluation(TARGET_MEAN, size)] = fmean(scores[part] for part in parts)
        return {evaluation.key: score for evaluation, score in scores.items()}
