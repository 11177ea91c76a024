"""A perturbation that is applied by chance."""

import torch
from torch import Tensor, nn


class Sometimes(nn.Module):
    """In training mode, one draw per call decides whether the whole batch is perturbed."""

    def __init__(self, perturbation: nn.Module, chance: float) -> None:
        super().__init__()
        self.perturbation = perturbation
        self.chance = chance

    def forward(self, x: Tensor) -> Tensor:
        if self.training and torch.rand((), device="cpu") < self.chance:
            x = self.perturbation(x)
        return x
