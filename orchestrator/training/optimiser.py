"""The recipe's optimiser and its schedule."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from sdgbench.models import layers
from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.methods.common.inner import restore
from sdgbench.orchestrator.recipe import Recipe


class Optimiser:
    def __init__(
        self,
        trained: Iterable[nn.Parameter],
        head: nn.Module,
        recipe: Recipe,
        *lengths: int,
        model: Backbone | None = None,
        factors: Mapping[nn.Parameter, float] | None = None,
    ) -> None:
        """The schedule runs once over each of `lengths`, which add up to the run's steps.

        `model` says how deep its weights lie, and which of them AdamW does not decay. `factors` multiply
        the rates of a method's own parameters.
        """
        self._trained, self._head = list(trained), list(head.parameters())
        self._recipe = recipe
        self._head_steps = _whole_steps(recipe.classifier_only, lengths[0])
        self._lengths = lengths[0] - self._head_steps, *lengths[1:]
        in_head = set(self._head)
        body = [parameter for parameter in self._trained if parameter not in in_head]
        factors = factors or {}
        # SGD and Adam have just these two groups unless the rate decays by layer, as in the first checkpoints.
        found = _groups([parameter for parameter in body if parameter not in factors], 1, recipe, model)
        found += _groups(self._head, recipe.head_lr_factor, recipe, model)
        found += [group for own, factor in factors.items() for group in _groups([own], factor, recipe, model)]
        self._factors, groups = [factor for factor, _ in found], [group for _, group in found]
        self._torch: torch.optim.Optimizer
        if recipe.optimiser == "sgd":
            self._torch = torch.optim.SGD(groups, recipe.lr, recipe.momentum, nesterov=recipe.nesterov, fused=True)
        else:
            adam = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
            first, second = recipe.adam_betas
            self._torch = adam(groups, recipe.lr, (first, second), recipe.adam_eps, fused=True)
        self.restart()

    def restart(self) -> None:
        """Forget the moments."""
        self._torch.state.clear()
        if self._recipe.optimiser == "sgd" and self._recipe.momentum:
            # The fused step wants every buffer or none, and a method may first reach a parameter late in the run.
            for parameter in (parameter for group in self._torch.param_groups for parameter in group["params"]):
                self._torch.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)

    def moved(self, step: int) -> list[nn.Parameter]:
        """The parameters that need a gradient in a step counted from 0. The others stay as they are."""
        return self._head if step < self._head_steps else self._trained

    def rate(self, step: int) -> float:
        """The learning rate of a step counted from 0."""
        recipe = self._recipe
        if step < self._head_steps:
            return recipe.lr
        step -= self._head_steps
        for length in self._lengths:
            if step < length:
                break
            step -= length
        warm = _whole_steps(recipe.lr_warmup, length)
        if step < warm:
            return recipe.lr * (step + 1) / warm
        if recipe.schedule == "cosine":
            return recipe.lr * (1 + math.cos(math.pi * (step - warm) / (length - warm))) / 2
        # Rounded, since a share such as 30/105 is not exact.
        drops = sum(step >= round(share * length, 6) for share in recipe.drops if recipe.schedule == "step")
        return recipe.lr * math.pow(0.1, drops)

    def step(self, step: int) -> None:
        """Apply the gradients and clear them."""
        if self._recipe.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.moved(step), self._recipe.clip_norm)
        rate = self.rate(step)
        for group, factor in zip(self._torch.param_groups, self._factors, strict=True):
            group["lr"] = factor * rate
        self._torch.step()
        self._torch.zero_grad()

    def state(self) -> dict[str, Any]:
        return self._torch.state_dict()

    def restore(self, state: dict[str, Any]) -> None:
        restore(self._torch, state)


@contextmanager
def regularised(model: Backbone, recipe: Recipe) -> Iterator[None]:
    """The recipe's frozen batch norm and dropout. Outside, the model is the plain one that is scored and copied."""
    with ExitStack() as stack:
        if recipe.freeze_batch_norm:
            stack.enter_context(layers.frozen_batch_norm(model))
        if recipe.dropout:
            stack.enter_context(layers.dropout_before_classifier(model, recipe.dropout))
        yield


def _groups(
    parameters: list[nn.Parameter], factor: float, recipe: Recipe, model: Backbone | None
) -> list[tuple[float, dict[str, Any]]]:
    """torch's parameter groups, each with the factor of its rate."""
    depths = layers.layers_to_classifier(model) if model and recipe.layer_decay < 1 else {}
    spared: set[nn.Parameter] = set()
    if recipe.optimiser == "adamw":
        spared = {p for p in parameters if p.ndim <= 1} | (layers.spared_decay(model) if model else set())
    alike: dict[tuple[int, bool], list[nn.Parameter]] = {} if parameters else {(0, False): []}
    for parameter in parameters:
        alike.setdefault((depths.get(parameter, 0), parameter in spared), []).append(parameter)
    return [
        (factor * recipe.layer_decay**depth, {"params": members, "weight_decay": 0 if spare else recipe.weight_decay})
        for (depth, spare), members in alike.items()
    ]


def _whole_steps(share: float, steps: int) -> int:
    """Rounded down, so that a step is left for what follows."""
    return max(min(math.floor(round(share * steps, 6)), steps - 1), 0)
