"""RandConv, from Xu, Liu, Yang, Raffel and Niethammer, "Robust and Generalizable Visual Representation Learning via
Random Convolutions" (ICLR 2021)."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Generator, Tensor

from sdgbench.orchestrator.methods.base import Batch, Chance, Method, Setup
from sdgbench.orchestrator.methods.common.consistency import jensen_shannon
from sdgbench.orchestrator.methods.common.distributions import Around, Uniform
from sdgbench.perturbations.image.randconv import random_convolution


class RandConv(Method):
    """Trains on randomly convolved images, and keeps the predictions for three such views consistent.

    As in the authors' code, the second and third views are made from the first, where the paper makes all three from
    the original. Digits are convolved in [-1, 1].

    Args:
        mix: Whether a view is a blend of the convolved image with the original.
        chance: Without `mix`, the chance that a view is convolved and is not the original.
        js_weight: The weight of the Jensen-Shannon consistency loss. `none` means 10 with `mix`, and 5 without.
    """

    name = "randconv"
    revision = 2
    search_space: ClassVar = {"chance": Uniform(0.1, 1), "js_weight": Around(3)}
    overlapping_groups = ("color", "convolutional")
    replicates = True
    known_for = ("digits",)

    def __init__(
        self, setup: Setup, *, mix: bool = True, chance: Chance = 0.5, js_weight: NonNegativeFloat | None = None
    ) -> None:
        super().__init__(setup)
        # The filter has no bias, so without centring a digit's black background would never change.
        self.centred = bool(self.model.mean.any())
        self.mix = mix
        self.chance = chance
        self.js_weight = _js_weight(js_weight, mix)

    @classmethod
    def simplify(cls, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        simple = {**settings, "js_weight": _js_weight(settings["js_weight"], settings["mix"])}
        if simple["mix"]:
            del simple["chance"]
        return cls.name, simple

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 1 if settings["js_weight"] == 0 else 3

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        first = self.view(batch.images, batch.generator)
        views = [first, *(self.view(first, batch.generator) for _ in range(2 if self.js_weight else 0))]
        logits = torch.stack([self.model(view) for view in views])
        classification = self.cross_entropy(logits[0], batch.labels)
        if not self.js_weight:
            return {"total": classification, "classification": classification}
        consistency = jensen_shannon(logits)
        total = classification + self.js_weight * consistency
        return {"total": total, "classification": classification, "consistency": consistency}

    def view(self, images: Tensor, generator: Generator) -> Tensor:
        """Not clipped to [0, 1], so that the network's first layer sees the convolution's own output."""
        if not self.mix and torch.rand((), generator=generator) >= self.chance:
            return images
        mean, std = (self.model.mean, self.model.std) if self.centred else (0.5, 0.5)
        return random_convolution((images - mean) / std, self.mix, generator) * std + mean


def _js_weight(stated: float | None, mix: bool) -> float:
    published = 10.0 if mix else 5.0
    return published if stated is None else stated
