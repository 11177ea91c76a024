"""PRIME, from Modas et al., "PRIME: A Few Primitives Can Boost Robustness to Common Corruptions" (ECCV 2022)."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Method, Setup
from sdgbench.orchestrator.methods.common.consistency import jensen_shannon
from sdgbench.orchestrator.methods.common.distributions import Around
from sdgbench.perturbations.image.prime import STRENGTHS, prime

_SMALL_IMAGES = {"strengths": "cifar", "js_weight": 12}


class PRIME(Method):
    """Mixes chains of random warps, filters and colour maps. With `js_weight`, it keeps predictions consistent.

    The 1 of the random filter is in its centre, where the authors' code has it in a corner.

    Args:
        strengths: The dataset whose published strengths the three transformations have.
        js_weight: The weight of the Jensen-Shannon consistency loss. With 0, it trains on one transformed view alone.
    """

    name = "prime"
    replicates = True
    presets: ClassVar = dict.fromkeys(("cifar10", "cifar100", "digits", "demo"), _SMALL_IMAGES)
    known_for = ("cifar10", "cifar100", "imagenet")
    search_space: ClassVar = {"js_weight": Around(3)}
    overlapping_groups = ("color", "contrast", "convolutional", "geometric")

    def __init__(
        self, setup: Setup, *, strengths: Literal["cifar", "imagenet"] = "imagenet", js_weight: NonNegativeFloat = 0.0
    ) -> None:
        super().__init__(setup)
        self.strengths, self.js_weight = STRENGTHS[strengths], js_weight

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 3 if settings["js_weight"] else 1

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        if not self.js_weight:
            loss = self.cross_entropy(self.model(prime(batch.images, self.strengths, batch.generator)), batch.labels)
            return {"total": loss, "classification": loss}
        views = [batch.images, *(prime(batch.images, self.strengths, batch.generator) for _ in range(2))]
        logits = self.model(torch.cat(views)).unflatten(0, (3, -1))
        risk, consistency = self.cross_entropy(logits[0], batch.labels), jensen_shannon(logits)
        return {"total": risk + self.js_weight * consistency, "classification": risk, "consistency": consistency}
