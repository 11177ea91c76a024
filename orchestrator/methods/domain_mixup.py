"""Mixup between domains, from Yan et al., "Improve Unsupervised Domain Adaptation with Mixup Training" (2020)."""

from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common.distributions import LogUniform
from sdgbench.orchestrator.methods.common.domains import DomainMethod, ring


class DomainMixup(DomainMethod):
    """Blends the images and labels of one source with those of another.

    Each pair of sources passes through the network by itself, which matters where batch norm is not frozen.

    Args:
        concentration: The alpha of the Beta distribution from which the blend is drawn. Through a bug, every random
            draw of it was 0.1 in DomainBed's published table.
    """

    name = "domain-mixup"
    search_space: ClassVar = {"concentration": LogUniform(0.1, 10, name="mixup_alpha")}

    def __init__(self, setup: Setup, *, concentration: PositiveFloat = 0.2) -> None:
        super().__init__(setup)
        self.concentration = concentration

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        images, labels = self.by_source(batch.images, batch), self.by_source(batch.labels, batch)
        pairs, losses = ring(self.sources), []
        shares = torch.distributions.Beta(self.concentration, self.concentration).sample((len(pairs),)).tolist()
        for (i, j), share in zip(pairs, shares, strict=True):
            logits = self.model(images[j].lerp(images[i], share))
            losses.append(
                share * self.cross_entropy(logits, labels[i]) + (1 - share) * self.cross_entropy(logits, labels[j])
            )
        loss = torch.stack(losses).mean()
        return {"total": loss, "classification": loss}
