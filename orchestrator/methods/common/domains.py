"""What the methods of DomainBed's table share. They are DomainBed's versions, which made its numbers."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional

from sdgbench.orchestrator.methods.base import Batch, Context, Method, Setup
from sdgbench.orchestrator.methods.common.distributions import LogUniform
from sdgbench.orchestrator.methods.common.inner import evaluating


class DomainMethod(Method):
    """Works on the vector that the classifier reads, and on each source's share of the batch."""

    tasks = ("classification",)
    needs_sources = 2
    compares_sources: ClassVar[bool] = True  # or else it never looks at an image's source

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.sources = setup.sources
        self.dropout = setup.recipe.dropout if setup.recipe else 0

    @classmethod
    def obstacle(cls, settings: Mapping[str, Any], context: Context) -> str | None:
        if (reason := super().obstacle(settings, context)) or not cls.compares_sources:
            return reason
        if context.sources > 1 and not context.equal_shares:
            return f"{cls.name} needs as many images from each source, which recipe.sampler pooled does not give"
        if context.batch_size < 2 * context.sources:
            return f"{cls.name} needs two or more images of each source in a batch"
        return None

    def by_source(self, tensor: Tensor, batch: Batch) -> Tensor:
        """Sources x images x the rest."""
        ordered = tensor if batch.domains is None else tensor[batch.domains.argsort(stable=True)]
        return torch.unflatten(ordered, 0, (self.sources, -1))

    def features(self, images: Tensor) -> Tensor:
        """After the recipe's dropout, which DomainBed counts as a part of the features."""
        return functional.dropout(self.model.embed(images).float(), self.dropout, self.training)

    def logits(self, features: Tensor) -> Tensor:
        with evaluating(self.model.classifier):  # which would drop features out once more
            return self.model.classify(features)

    def features_by_source(self, batch: Batch) -> Tensor:
        """From a pass for each source, which matters where batch norm is not frozen."""
        return torch.stack([self.features(images) for images in self.by_source(batch.images, batch)])

    def risks(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The cross-entropy of each source."""
        return torch.stack([self.cross_entropy(*pair) for pair in zip(logits, labels, strict=True)])


class FeatureAlignment(DomainMethod):
    """Adds `gamma` times the mean distance between the features of two sources.

    Args:
        gamma: The weight of the mean distance between the features of two sources.
    """

    search_space: ClassVar = {"gamma": LogUniform(0.1, 10, name="mmd_gamma")}

    def __init__(self, setup: Setup, *, gamma: NonNegativeFloat = 1.0) -> None:
        super().__init__(setup)
        self.gamma = gamma

    def distances(self, features: Tensor) -> list[Tensor]:
        """For each pair of sources, from sources x images x features."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features = self.features_by_source(batch)
        with full_precision(features):
            risk = self.risks(self.logits(features), self.by_source(batch.labels, batch)).mean()
            distance = torch.stack(self.distances(features)).mean()
        return {"total": risk + self.gamma * distance, "classification": risk, "distance": distance}


def full_precision(tensor: Tensor) -> torch.autocast:
    """Penalties are differences of nearly equal numbers, which bf16 would lose."""
    return torch.autocast(tensor.device.type, enabled=False)


def ring(sources: int) -> list[tuple[int, int]]:
    """Each source with the next, in a random order, and the last with the first."""
    order = torch.randperm(sources).tolist()
    return list(zip(order, order[1:] + order[:1], strict=True))
