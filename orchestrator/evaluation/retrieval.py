"""Person retrieval, scored by Market-1501's protocol."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from sdgbench.orchestrator.data.images import ImageSet, Numbers

RANKS = (1, 5, 10)
METRICS = ("mAP", *(f"R{rank}" for rank in RANKS))


def cosine_distances(query: Tensor, gallery: Tensor) -> NDArray[np.float32]:
    with torch.autocast("cpu", enabled=False):
        return (1 - normalize(query.cpu().float()) @ normalize(gallery.cpu().float()).T).numpy()


def true_matches(query: ImageSet, gallery: ImageSet, index: int) -> Numbers:
    """The gallery's images of a query's person, from other cameras."""
    assert query.cameras is not None
    return np.flatnonzero((gallery.labels == query.labels[index]) & (gallery.cameras != query.cameras[index]))


def retrieval_scores(distances: NDArray[np.floating], query: ImageSet, gallery: ImageSet) -> dict[str, float]:
    """mAP and rank-k as percentages, over the queries that have a true match. NaN if a distance is not finite."""
    if not np.isfinite(distances).all():
        return dict.fromkeys(METRICS, math.nan)
    precisions, first_hits = [], []
    for index, row in enumerate(distances):
        ranking = np.argsort(row, kind="stable")
        matches = np.isin(ranking, true_matches(query, gallery, index))
        # The same person on the same camera is neither a hit nor a miss.
        hits = np.flatnonzero(matches[matches | (gallery.labels[ranking] != query.labels[index])]) + 1
        if len(hits):
            precisions.append(np.mean(np.arange(1, len(hits) + 1) / hits))
            first_hits.append(hits[0])
    shares = [np.mean(precisions), *(np.mean(np.array(first_hits) <= rank) for rank in RANKS)]
    return {metric: 100 * float(share) for metric, share in zip(METRICS, shares, strict=True)}
