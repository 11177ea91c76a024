"""Scores of classification: accuracy, those that weigh every class alike, and calibration."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdgbench.orchestrator.data.images import Numbers

CALIBRATION_BINS = 15  # as in Guo et al., "On Calibration of Modern Neural Networks" (ICML 2017)


class ClassCounts(NamedTuple):
    """An entry for each class."""

    images: Numbers
    predicted: Numbers
    hits: Numbers


@dataclass(frozen=True)
class Predictions:
    """An entry for each image of a set. Scores are percentages.

    They are NaN if any logit was not finite: the arg-max of NaNs would pass for a prediction.
    """

    labels: Numbers
    predicted: Numbers
    confidences: NDArray[np.float64]  # the probability of the predicted class

    def accuracy(self) -> float:
        return self._if_finite(100 * int((self.predicted == self.labels).sum()) / len(self.labels))

    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that the set has."""
        images, _, hits = self.counts()
        return self._if_finite(100 * np.mean(hits[images > 0] / images[images > 0]))

    def macro_f1(self) -> float:
        """The mean F1 of the classes that the set has or that are predicted."""
        images, predicted, hits = self.counts()
        either = images + predicted
        return self._if_finite(100 * np.mean(2 * hits[either > 0] / either[either > 0]))

    def calibration_error(self) -> float:
        """The expected gap between confidence and accuracy, over equally wide bins of confidence."""
        bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], self.confidences)
        gaps = np.bincount(bins, (self.predicted == self.labels) - self.confidences)
        return 100 * float(np.abs(gaps).sum()) / len(self.labels)

    def counts(self, classes: int = 0) -> ClassCounts:
        size = max(classes, self.labels.max() + 1, self.predicted.max() + 1)
        groups = self.labels, self.predicted, self.labels[self.predicted == self.labels]
        return ClassCounts(*(np.bincount(group, minlength=size) for group in groups))

    def _if_finite(self, score: float | np.floating) -> float:
        return math.nan if np.isnan(self.confidences).any() else float(score)


def predict(batches: Iterable[tuple[Tensor, Tensor]], among: Sequence[int] | None = None) -> Predictions:
    """From logits and labels, waiting for their device once. With `among`, only those classes can be predicted."""
    parts, allowed = [], torch.tensor(among) if among else None
    for logits, labels in batches:
        finite = logits.isfinite().all()
        if allowed is not None:
            allowed = allowed.to(logits.device, non_blocking=True)
            logits = logits.index_select(1, allowed)
        confidences = logits.softmax(dim=1, dtype=torch.float64).amax(dim=1).where(finite, torch.nan)
        parts.append(torch.stack([labels.double(), logits.argmax(dim=1).double(), confidences]))
    true, best, confident = torch.cat(parts, dim=1).cpu().numpy()
    predicted = best.astype(np.int64)
    return Predictions(true.astype(np.int64), np.array(among)[predicted] if among else predicted, confident)


def accuracy(batches: Iterable[tuple[Tensor, Tensor]], among: Sequence[int] | None = None) -> float:
    return predict(batches, among).accuracy()
