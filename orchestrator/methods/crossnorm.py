"""CrossNorm, from Tang et al., "CrossNorm and SelfNorm for Generalization under Distribution Shifts" (ICCV 2021)."""

from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.base import Batch, Chance, Setup
from sdgbench.orchestrator.methods.common.distributions import Uniform
from sdgbench.orchestrator.methods.common.restyling import Restyling
from sdgbench.perturbations.feature import crossnorm


class CrossNorm(Restyling):
    """In some batches, swaps channel means and deviations among images after a few random residual blocks.

    Args:
        chance: The chance that a batch is perturbed. With 0, the run is ERM's.
        active_units: The number of residual blocks, drawn for each batch, after which statistics are swapped.
        boxes: With `style`, the statistics are those of a random box in the partner's map. With `content`, only a
            random box is restyled.
    """

    name = "crossnorm"
    search_space: ClassVar = {"chance": Uniform(0.1, 1)}
    replicates = True
    needs = ("residual blocks",)
    known_for = ("cifar10", "cifar100")

    def __init__(
        self, setup: Setup, *, chance: Chance = 0.5, active_units: PositiveInt = 2, boxes: crossnorm.Boxes = "neither"
    ) -> None:
        super().__init__(setup)
        blocks = self.model.residual_blocks()
        if active_units > len(blocks):
            raise InputError(f"active_units is {active_units}, but {self.model.name} has {len(blocks)} residual blocks")
        self.chance = chance
        self.active_units = active_units
        self.units = [_Unit(boxes) for _ in blocks]
        for block, unit in zip(blocks, self.units, strict=True):
            self.model.attach_after(block, unit)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        if torch.rand((), generator=batch.generator) < self.chance:
            for index in torch.randperm(len(self.units), generator=batch.generator)[: self.active_units].tolist():
                self.units[index].active = True
        losses = super().losses(batch)
        for unit in self.units:
            unit.active = False
        return losses


class _Unit(nn.Module):
    def __init__(self, boxes: crossnorm.Boxes) -> None:
        super().__init__()
        self.swap = crossnorm.CrossNorm(boxes)
        self.active = False

    def forward(self, features: Tensor) -> Tensor:
        if self.active:
            features = self.swap(features)
        return features
