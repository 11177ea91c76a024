"""The recipe's optimiser and its schedule."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from sdgbench.orchestrator.methods.common.inner import restore
from sdgbench.orchestrator.recipe import Recipe


class Optimiser:
    def __init__(self, trained: Iterable[nn.Parameter], head: nn.Module, recipe: Recipe, *lengths: int) -> None:
        """The schedule runs once over each of `lengths`, which add up to the run's steps."""
        in_head = set(head.parameters())
        body = [parameter for parameter in trained if parameter not in in_head]
        groups = [{"params": body}, {"params": list(head.parameters())}]
        self._recipe = recipe
        self._lengths = lengths
        self._torch = (
            torch.optim.Adam(groups, recipe.lr, weight_decay=recipe.weight_decay, fused=True)
            if recipe.optimiser == "adam"
            else torch.optim.SGD(
                groups,
                recipe.lr,
                recipe.momentum,
                weight_decay=recipe.weight_decay,
                nesterov=recipe.nesterov,
                fused=True,
            )
        )
        if recipe.optimiser == "sgd" and recipe.momentum:
            # The fused step wants every buffer or none, and a method may first reach a parameter late in the run.
            for parameter in (*body, *in_head):
                self._torch.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)

    def rate(self, step: int) -> float:
        """The learning rate of a step counted from 0."""
        recipe = self._recipe
        for length in self._lengths:
            if step < length:
                break
            step -= length
        if recipe.schedule == "cosine":
            return recipe.lr * (1 + math.cos(math.pi * step / length)) / 2
        # Rounded, since a share such as 30/105 is not exact.
        drops = sum(step >= round(share * length, 6) for share in recipe.drops if recipe.schedule == "step")
        return recipe.lr * math.pow(0.1, drops)

    def step(self, step: int) -> None:
        """Apply the gradients and clear them."""
        for group, factor in zip(self._torch.param_groups, (1, self._recipe.head_lr_factor), strict=True):
            group["lr"] = factor * self.rate(step)
        self._torch.step()
        self._torch.zero_grad()

    def state(self) -> dict[str, Any]:
        return self._torch.state_dict()

    def restore(self, state: dict[str, Any]) -> None:
        restore(self._torch, state)
