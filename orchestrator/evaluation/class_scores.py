"""What a classifier's predictions give besides accuracy."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from torch import Tensor

from sdgbench.orchestrator.data.images import ImageSet
from sdgbench.orchestrator.evaluation.accuracy import ClassCounts, Predictions
from sdgbench.orchestrator.evaluation.scores import CALIBRATION_ERROR
from sdgbench.orchestrator.support.wording import spreadsheet_text

# The metrics that can take the place of accuracy in a table.
BALANCED: dict[str, Callable[[Predictions], float]] = {
    "balanced-accuracy": Predictions.balanced_accuracy,
    "macro-f1": Predictions.macro_f1,
}


def further_scores(domain: str, found: Sequence[Predictions]) -> dict[str, float]:
    """Those that every run logs, from each of a domain's sets. They are few, since reading a store reads them all."""
    scores = {f"{metric}/{domain}": score(found[0]) for metric, score in BALANCED.items()} if len(found) == 1 else {}
    return scores | {f"{CALIBRATION_ERROR}/{domain}": fmean(each.calibration_error() for each in found)}


@dataclass(frozen=True)
class Rescored:
    """A `Tested` whose accuracy is another metric of earlier predictions, so that a benchmark sums that up alike."""

    predictions: Mapping[ImageSet, Predictions]
    metric: str

    def accuracy(self, images: ImageSet, among: Sequence[int] | None = None) -> float:
        return BALANCED[self.metric](self.predictions[images])

    def embeddings(self, images: ImageSet) -> Tensor:
        raise NotImplementedError

    def confusion(self, images: ImageSet) -> Tensor:
        raise NotImplementedError


def renamed(score: str, metric: str) -> str:
    """`accuracy/sketch` as `macro-f1/sketch`. A score of another metric keeps its name."""
    return f"{metric}/{score.removeprefix('accuracy/')}" if score.startswith("accuracy/") else score


def class_table(found: Sequence[Predictions], names: Sequence[str]) -> str:
    """As CSV, with a line for each class over all the sets. A share of no images is left empty."""
    size = max(len(each.counts(len(names)).images) for each in found)
    counts = ClassCounts(*np.sum([each.counts(size) for each in found], axis=0))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["class", "images", "predicted", "correct", "recall", "precision", "f1"])
    for name, images, predicted, hits in zip(names, *counts, strict=False):
        shares = (hits, images), (hits, predicted), (2 * hits, images + predicted)
        cell = spreadsheet_text(str(name))
        writer.writerow([cell, images, predicted, hits, *(f"{100 * a / b:.4f}" if b else "" for a, b in shares)])
    return text.getvalue()
