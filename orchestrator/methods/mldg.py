"""MLDG, from Li et al., "Learning to Generalize: Meta-Learning for Domain Generalization" (AAAI 2018)."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common.distributions import LogUniform
from sdgbench.orchestrator.methods.common.domains import DomainMethod, ring
from sdgbench.orchestrator.methods.common.inner import gradients


class MLDG(DomainMethod):
    """Asks that a step on one source also lower the risk of another. It is first-order.

    The trial step is that of the recipe's optimiser. Each source passes through the network by itself, which matters
    where batch norm is not frozen.

    Args:
        meta_weight: The weight of the risk after the trial step.
    """

    name = "mldg"
    search_space: ClassVar = {"meta_weight": LogUniform(0.1, 10, name="mldg_beta")}

    def __init__(self, setup: Setup, *, meta_weight: NonNegativeFloat = 1.0) -> None:
        super().__init__(setup)
        self.meta_weight = meta_weight
        self.recipe = setup.recipe

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 2

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        images, labels = self.by_source(batch.images, batch), self.by_source(batch.labels, batch)
        named = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        weights = list(named.values())
        summed, risks, later_risks = [torch.zeros_like(weight) for weight in weights], [], []
        for i, j in ring(self.sources):
            risk = self.cross_entropy(self.model(images[i]), labels[i])
            slopes = gradients(risk, weights)
            moved = [self._stepped(*pair).requires_grad_() for pair in zip(weights, slopes, strict=True)]
            # Batch norm's running statistics are left to the network itself.
            state = dict(zip(named, moved, strict=True)) | {k: v.clone() for k, v in self.model.named_buffers()}
            later = self.cross_entropy(torch.func.functional_call(self.model, state, images[j]), labels[j])
            for total, first, second in zip(summed, slopes, gradients(later, moved), strict=True):
                total.add_(first).add_(second, alpha=self.meta_weight)
            risks.append(risk.detach())
            later_risks.append(later.detach())
        risk, later = torch.stack(risks).mean(), torch.stack(later_risks).mean()
        # It is 0, and has the gradient that was gathered, so that no pair's graph has to be kept.
        gathered = torch.stack([(weight * total).sum() for weight, total in zip(weights, summed, strict=True)]).sum()
        total = risk + self.meta_weight * later + (gathered - gathered.detach()) / self.sources
        return {"total": total, "classification": risk, "after_step": later}

    def _stepped(self, weight: Tensor, slope: Tensor) -> Tensor:
        """After the first step of a new optimiser of the recipe's kind."""
        assert self.recipe is not None
        recipe, weight = self.recipe, weight.detach()
        if recipe.optimiser == "adamw":
            weight = weight * (1 - recipe.lr * recipe.weight_decay)
        else:
            slope = slope + recipe.weight_decay * weight
        return weight - recipe.lr * (slope if recipe.optimiser == "sgd" else slope / (slope.abs() + recipe.adam_eps))
