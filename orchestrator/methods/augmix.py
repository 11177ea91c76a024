"""AugMix, from Hendrycks et al., "AugMix: A Simple Data Processing Method to Improve Robustness and Uncertainty"
(ICLR 2020)."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Method, Setup
from sdgbench.orchestrator.methods.common.consistency import jensen_shannon
from sdgbench.orchestrator.methods.common.distributions import Around, Uniform
from sdgbench.perturbations.image.augmix import aug_mix


class AugMix(Method):
    """Keeps predictions consistent between an image and two mixtures of its augmentations.

    Args:
        level: The most severity of an operation.
        chains: The chains of operations in a mixture, which the paper calls its width.
        js_weight: The weight of the Jensen-Shannon consistency loss.
    """

    name = "augmix"
    search_space: ClassVar = {"level": Uniform(1, 10), "js_weight": Around(3)}
    overlapping_groups = ("color", "contrast", "geometric")
    replicates = True
    presets: ClassVar = {"imagenet": {"level": 1}}
    known_for = ("cifar10", "cifar100", "imagenet")

    def __init__(
        self,
        setup: Setup,
        *,
        level: Annotated[float, Field(ge=1, le=10)] = 3.0,
        chains: Annotated[int, Field(ge=1, le=16)] = 3,
        js_weight: NonNegativeFloat = 12.0,
    ) -> None:
        super().__init__(setup)
        self.level = level
        self.chains = chains
        self.js_weight = js_weight

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 3

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        mixed = aug_mix(batch.images.repeat(2, 1, 1, 1), self.chains, self.level, batch.generator)
        logits = self.model(torch.cat([batch.images, mixed])).unflatten(0, (3, -1))
        classification = self.cross_entropy(logits[0], batch.labels)
        consistency = jensen_shannon(logits)
        total = classification + self.js_weight * consistency
        return {"total": total, "classification": classification, "consistency": consistency}
