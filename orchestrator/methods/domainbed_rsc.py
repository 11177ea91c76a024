"""RSC as DomainBed has it, after Huang et al., "Self-Challenging Improves Cross-Domain Generalization" (ECCV 2020)."""

import math
from typing import ClassVar

import torch
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Chance, Setup
from sdgbench.orchestrator.methods.common.distributions import Uniform
from sdgbench.orchestrator.methods.common.domains import DomainMethod


class DomainBedRSC(DomainMethod):
    """Mutes the pooled features that count most for an image's class. Unlike `rsc`, it has no map and no schedule.

    Args:
        feature_share: The share of an image's features that are muted.
        image_share: The share of a batch's images that are muted: those whose confidence falls most.
    """

    name = "domainbed-rsc"
    needs_sources, compares_sources = 1, False
    search_space: ClassVar = {
        "feature_share": Uniform(0, 0.5, name="rsc_f_drop_factor"),
        "image_share": Uniform(0, 0.5, name="rsc_b_drop_factor"),
    }

    def __init__(self, setup: Setup, *, feature_share: Chance = 1 / 3, image_share: Chance = 1 / 3) -> None:
        super().__init__(setup)
        self.feature_share, self.image_share = feature_share, image_share

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features, labels = self.features(batch.images), batch.labels
        with torch.no_grad():
            slopes = self.model.classifier.weight[labels]  # of the true class's logit
            kept = slopes < _quantile(slopes, 1 - self.feature_share)
            whole, muted = (
                self.logits(each).softmax(dim=1).gather(1, labels[:, None]) for each in (features, features * kept)
            )
            falls = (whole - muted).T
            kept |= (falls < _quantile(falls, 1 - self.image_share)).T
        loss = self.cross_entropy(self.logits(features * kept), labels)
        return {"total": loss, "classification": loss}


def _quantile(rows: Tensor, share: float) -> Tensor:
    """Of each row, interpolated linearly. torch's own would wait for a card."""
    ordered, place = rows.sort(dim=1).values, share * (rows.shape[1] - 1)
    return ordered[:, math.floor(place), None].lerp(ordered[:, math.ceil(place), None], place % 1)
