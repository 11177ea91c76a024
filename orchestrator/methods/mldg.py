"""MLDG, from Li et al., "Learning to Generalize: Meta-Learning for Domain Generalization" (AAAI 2018)."""

from collections.abc import Mapping, Sequence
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
        summed: Sequence[Tensor] = ()
        risks, later_risks = [], []
        for i, j in ring(self.sources):
            risk = self.cross_entropy(self.model(images[i]), labels[i])
            slopes = gradients(risk, weights)
            moved = [weight.requires_grad_() for weight in self._stepped(weights, slopes)]
            # Batch norm's running statistics are left to the network itself.
            state = dict(zip(named, moved, strict=True)) | {k: v.clone() for k, v in self.model.named_buffers()}
            later = self.cross_entropy(torch.func.functional_call(self.model, state, images[j]), labels[j])
            later_slopes = gradients(later, moved)
            if summed:
                torch._foreach_add_(list(summed), slopes)
                torch._foreach_add_(list(summed), later_slopes, alpha=self.meta_weight)
            else:
                summed = torch._foreach_add(slopes, later_slopes, alpha=self.meta_weight)
            risks.append(risk.detach())
            later_risks.append(later.detach())
        risk, later = torch.stack(risks).mean(), torch.stack(later_risks).mean()
        gathered = _WithSlopes.apply(summed, *weights)
        total = risk + self.meta_weight * later + gathered / self.sources
        return {"total": total, "classification": risk, "after_step": later}

    @torch.no_grad()
    def _stepped(self, weights: Sequence[Tensor], slopes: Sequence[Tensor]) -> Sequence[Tensor]:
        """After the first step of a new optimiser of the recipe's kind."""
        assert self.recipe is not None
        recipe, weights, slopes = self.recipe, tuple(weights), tuple(slopes)
        moved = torch._foreach_mul(weights, 1 if recipe.optimiser == "adam" else 1 - recipe.lr * recipe.weight_decay)
        if recipe.optimiser == "sgd":
            torch._foreach_add_(moved, slopes, alpha=-recipe.lr)
            return moved
        if recipe.optimiser == "adam":
            slopes = torch._foreach_add(slopes, weights, alpha=recipe.weight_decay)
        sizes = torch._foreach_abs(slopes)
        torch._foreach_add_(sizes, recipe.adam_eps)
        torch._foreach_addcdiv_(moved, slopes, sizes, -recipe.lr)
        return moved


class _WithSlopes(torch.autograd.Function):
    """A 0 that has the given gradient for each weight, so that no pair's graph has to be kept."""

    @staticmethod
    def forward(context: Any, slopes: Sequence[Tensor], *weights: Tensor) -> Tensor:
        context.slopes = slopes
        return weights[0].new_zeros(())

    @staticmethod
    def backward(context: Any, factor: Tensor) -> tuple[Tensor | None, ...]:
        return None, *torch._foreach_mul(context.slopes, factor)
