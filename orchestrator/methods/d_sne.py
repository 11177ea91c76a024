"""d-SNE, from Xu et al., "d-SNE: Domain Adaptation Using Stochastic Neighborhood Embedding" (CVPR 2019)."""

import math
from typing import ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import normalize

from sdgbench.orchestrator.methods.base import Batch, Method, Setup
from sdgbench.orchestrator.methods.common.distributions import Around
from sdgbench.orchestrator.methods.common.pairs import class_pairs, mean_where, squared_distances


class DSNE(Method):
    """Pulls each embedding towards the farthest of its class, and pushes it from the nearest of another.

    The paper compares a target image with source images. We compare each image with the rest of its batch, whatever
    their sources, and scale embeddings to unit length.

    Args:
        pair_weight: The weight of the loss on pairs.
    """

    name = "d-sne"
    search_space: ClassVar = {"pair_weight": Around(10)}
    replicates = True
    known_for = ()

    def __init__(self, setup: Setup, *, pair_weight: NonNegativeFloat = 0.25) -> None:
        super().__init__(setup)
        self.pair_weight = pair_weight

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        embeddings, logits = self.model.outputs(batch.images)
        classification = self.cross_entropy(logits, batch.labels)
        # Without unit length, the loss would have no lower bound.
        pairs = neighbourhood_loss(normalize(embeddings.float()), batch.labels)
        return {"total": classification + self.pair_weight * pairs, "classification": classification, "pairs": pairs}


def neighbourhood_loss(embeddings: Tensor, labels: Tensor) -> Tensor:
    """The largest squared distance within the class less the smallest outside it, over the images that have both."""
    squared = squared_distances(embeddings)
    same, different = class_pairs(labels)
    gaps = squared.where(same, 0).amax(dim=1) - squared.where(different, math.inf).amin(dim=1)
    return mean_where(gaps, same.any(dim=1) & different.any(dim=1))
