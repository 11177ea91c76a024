"""MIRO, from Cha et al., "Domain Generalization by Mutual-Information Regularization with Pre-trained Models"
(ECCV 2022)."""

import math
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.methods.base import Batch, Method, Setup
from sdgbench.orchestrator.methods.common.distributions import Choice

_EPS, _FIRST_VARIANCE, _VARIANCE_RATE = 1e-5, 0.1, 10


class MIRO(Method):
    """Keeps the network's feature maps close to those of the network that it started as.

    It compares the maps at the ends of the backbone's groups of blocks, and after a ResNet's stem. On a ViT that leaves
    out the patch embedding.

    Args:
        penalty_weight: The weight of the penalty on the maps.
    """

    name = "miro"
    tasks = ("classification",)
    search_space: ClassVar = {"penalty_weight": Choice((1, 0.1, 0.01, 0.001))}

    def __init__(self, setup: Setup, *, penalty_weight: NonNegativeFloat = 0.1) -> None:
        super().__init__(setup)
        self.penalty_weight = penalty_weight
        self.pretrained = deepcopy(self.model).requires_grad_(False)
        ends = self.model.group_ends()
        positions = [position for position in self.model.strides if position in ends or position == "maxpool"]
        self.trained_maps, self.pretrained_maps = Maps(self.model, positions), Maps(self.pretrained, positions)
        channels = [each.shape[1] for each in self._first_maps(torch.zeros(2, 3, *setup.image_shape))]
        start = math.log(math.expm1(_FIRST_VARIANCE - _EPS))
        self.spreads = nn.ParameterList(torch.full((count, 1, 1), start) for count in channels)

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 4 / 3

    def rate_factors(self) -> dict[nn.Parameter, float]:
        return dict.fromkeys(self.spreads, _VARIANCE_RATE)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, maps = self.trained_maps.of(batch.images)
        terms = []
        for own, first, spread in zip(maps, self._first_maps(batch.images), self.spreads, strict=True):
            variance = functional.softplus(spread) + _EPS
            terms.append(((own - first).square() / variance + variance.log()).mean() / 2)
        risk, penalty = self.cross_entropy(logits, batch.labels), torch.stack(terms).sum()
        return {"total": risk + self.penalty_weight * penalty, "classification": risk, "penalty": penalty}

    def _first_maps(self, images: Tensor) -> list[Tensor]:
        self.pretrained.eval()
        with torch.no_grad():
            return self.pretrained_maps.of(images)[1]


class Maps:
    """Gives a network's maps at some positions."""

    def __init__(self, model: Backbone, positions: list[str]) -> None:
        self._model, self._keeper = model, _Keeper()
        for position in positions:
            model.attach(position, self._keeper)

    def of(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """With the logits."""
        maps = self._keeper.maps = list[Tensor]()
        try:
            return self._model(images), maps
        finally:
            self._keeper.maps = None


class _Keeper(nn.Module):
    maps: list[Tensor] | None = None

    def forward(self, maps: Tensor) -> Tensor:
        if self.maps is not None:
            self.maps.append(maps.to(torch.float32, copy=True))  # a later layer may work in place
        return maps
