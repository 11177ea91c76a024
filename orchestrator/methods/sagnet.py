"""SagNet, from Nam et al., "Reducing Domain Gap by Reducing Style Bias" (CVPR 2021)."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common.distributions import LogUniform
from sdgbench.orchestrator.methods.common.domains import DomainMethod, full_precision
from sdgbench.orchestrator.methods.common.inner import Auxiliary, like_recipe

_EPS = 1e-5


class SagNet(DomainMethod):
    """Classifies features whose style is randomised, and keeps their style from telling the class.

    It randomises the style of the pooled features, and not of a map. With `accumulate`, the style's classifier moves
    once for each part of the batch.

    Args:
        adversarial_weight: The weight of the loss that keeps the style from telling the class.
    """

    name = "sagnet"
    needs_sources, compares_sources = 1, False
    deviation = "updates the network twice in each step"
    search_space: ClassVar = {"adversarial_weight": LogUniform(0.01, 10, name="sag_w_adv")}

    def __init__(self, setup: Setup, *, adversarial_weight: NonNegativeFloat = 0.1) -> None:
        super().__init__(setup)
        self.adversarial_weight = adversarial_weight
        self.style = Auxiliary(nn.Linear(self.model.embedding_size, self.model.classes), like_recipe(setup.recipe))

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 2

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features = self.features(batch.images)
        own = torch.rand(len(features), 1, device=features.device)
        loss = self.cross_entropy(self.logits(with_mixed_style(features, _partners(features), own)), batch.labels)
        return {"total": loss, "classification": loss}

    def further_losses(self, batch: Batch) -> dict[str, Tensor]:
        """One pass serves both updates, since the first moves only the style's classifier."""
        features = self.features(batch.images)
        with full_precision(features):
            styles = with_other_content(features.detach(), _partners(features))
            self.style.descend(style := self.cross_entropy(self.style.net(styles), batch.labels))
            spread = -self.style.net(with_other_content(features, _partners(features))).log_softmax(dim=1).mean()
        return {"total": self.adversarial_weight * spread, "style": style, "adversarial": spread}


def with_mixed_style(features: Tensor, partners: Tensor, own: Tensor) -> Tensor:
    """A vector's style is the mean and variance of its entries. It keeps the share `own` of its own."""
    content, mean, variance = _parts(features)
    return content * (variance[partners].lerp(variance, own) + _EPS).sqrt() + mean[partners].lerp(mean, own)


def with_other_content(features: Tensor, partners: Tensor) -> Tensor:
    content, mean, variance = _parts(features)
    return content[partners].detach() * (variance + _EPS).sqrt() + mean


def _parts(features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    variance, mean = torch.var_mean(features, dim=1, keepdim=True)
    return (features - mean) / (variance + _EPS).sqrt(), mean, variance


def _partners(features: Tensor) -> Tensor:
    return torch.randperm(len(features), device=features.device)
