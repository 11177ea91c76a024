"""CCSA, from Motiian et al., "Unified Deep Supervised Domain Adaptation and Generalization" (ICCV 2017)."""

from typing import ClassVar

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import normalize

from sdgbench.orchestrator.methods.base import Batch, Method, Setup
from sdgbench.orchestrator.methods.common.distributions import Around
from sdgbench.orchestrator.methods.common.pairs import class_pairs, mean_where, squared_distances


class CCSA(Method):
    """Pulls embeddings of one class together, and pushes those of different classes a margin apart.

    The paper pairs images of two domains. We take every pair within the batch, whatever their sources, and scale
    embeddings to unit length.

    Args:
        pair_weight: The weight of the loss on pairs.
        margin: The distance up to which embeddings of different classes are pushed apart.
    """

    name = "ccsa"
    search_space: ClassVar = {"pair_weight": Around(10)}
    replicates = True
    known_for = ()

    def __init__(self, setup: Setup, *, pair_weight: NonNegativeFloat = 0.25, margin: PositiveFloat = 1.0) -> None:
        super().__init__(setup)
        self.pair_weight = pair_weight
        self.margin = margin

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        embeddings, logits = self.model.outputs(batch.images)
        classification = self.cross_entropy(logits, batch.labels)
        # Unit length makes one margin and one weight suit every backbone.
        pairs = semantic_alignment(normalize(embeddings.float()), batch.labels, self.margin)
        return {"total": classification + self.pair_weight * pairs, "classification": classification, "pairs": pairs}


def semantic_alignment(embeddings: Tensor, labels: Tensor, margin: float) -> Tensor:
    """The mean of d^2 / 2 over pairs of one class, plus that of max(0, margin - d)^2 / 2 over the other pairs."""
    squared = squared_distances(embeddings)
    same, different = class_pairs(labels)
    shortfall = (margin - squared.clamp(min=1e-12).sqrt()).relu()  # the root has no gradient at 0
    return (mean_where(squared, same) + mean_where(shortfall.square(), different)) / 2
