"""DANN, from Ganin et al., "Domain-Adversarial Training of Neural Networks" (JMLR 2016)."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Annotated, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from sdgbench.orchestrator.methods.base import Batch, Setup, Share
from sdgbench.orchestrator.methods.common.distributions import Choice, Distribution, LogUniform
from sdgbench.orchestrator.methods.common.domains import DomainMethod, full_precision
from sdgbench.orchestrator.methods.common.inner import Auxiliary, gradients

_BETAS = (0.5, 0.9)


class DANN(DomainMethod):
    """Takes turns with a discriminator that tells the sources apart by their features, and learns to fool it.

    By default the network gets half of the steps. With `accumulate`, the discriminator moves once for each part of
    the batch.

    Args:
        adversarial_weight: The weight of the discriminator's loss, which the network raises.
        discriminator_steps: The discriminator's steps for each of the network's.
        discriminator_lr: The discriminator's learning rate, for Adam.
        discriminator_decay: The discriminator's weight decay.
        discriminator_width: The units in each of the discriminator's hidden layers.
        discriminator_depth: The number of the discriminator's linear layers.
        discriminator_dropout: The dropout after each of the discriminator's hidden layers.
        gradient_penalty: The weight of the squared gradient of the discriminator's loss with respect to its input.
        applies_penalty: Whether that penalty has an effect. Through a bug, it was that of a constant in DomainBed's
            published table.
    """

    name = "dann"
    deviation = "leaves some of the recipe's steps to its discriminator"
    search_space: ClassVar = {"adversarial_weight": LogUniform(0.01, 100, name="lambda")}

    def __init__(
        self,
        setup: Setup,
        *,
        adversarial_weight: NonNegativeFloat = 1.0,
        discriminator_steps: Annotated[int, Field(ge=1, le=100)] = 1,
        discriminator_lr: PositiveFloat = 5e-5,
        discriminator_decay: NonNegativeFloat = 0.0,
        discriminator_width: Annotated[int, Field(ge=1, le=8192)] = 256,
        discriminator_depth: Annotated[int, Field(ge=2, le=16)] = 3,
        discriminator_dropout: Share = 0.0,
        gradient_penalty: NonNegativeFloat = 0.0,
        applies_penalty: bool = True,
    ) -> None:
        super().__init__(setup)
        self.adversarial_weight, self.discriminator_steps = adversarial_weight, discriminator_steps
        self.gradient_penalty = gradient_penalty if applies_penalty else 0
        sizes = [self.model.embedding_size, *[discriminator_width] * (discriminator_depth - 1)]
        hidden = [
            layer
            for pair in pairwise(sizes)
            for layer in (nn.Linear(*pair), nn.Dropout(discriminator_dropout), nn.ReLU())
        ]
        parts = {"layers": nn.Sequential(*hidden, nn.Linear(discriminator_width, self.sources)), **self.further_parts()}
        first, second = setup.recipe.adam_betas if setup.recipe and setup.recipe.optimiser != "sgd" else _BETAS
        adam = partial(torch.optim.Adam, lr=discriminator_lr, betas=(first, second), weight_decay=discriminator_decay)
        self.discriminator = Auxiliary(nn.ModuleDict(parts), adam)

    @classmethod
    def domainbed_defaults(cls, is_mnist: bool) -> Mapping[str, object]:
        return {"recipe.adam_betas": _BETAS, "discriminator_lr": 1e-3 if is_mnist else 5e-5}

    @classmethod
    def domainbed_space(cls, is_mnist: bool) -> Mapping[str, Distribution | None]:
        rates = (10**-4.5, 10**-2.5) if is_mnist else (1e-5, 10**-3.5)
        return {
            **cls.search_space,
            "recipe.lr": LogUniform(*rates, name="lr_g"),
            "recipe.weight_decay": None if is_mnist else LogUniform(1e-6, 1e-2, name="weight_decay_g"),
            "recipe.adam_betas": Choice(((0, 0.9), _BETAS), name="beta1"),
            "discriminator_lr": LogUniform(*rates, name="lr_d"),
            "discriminator_decay": LogUniform(1e-6, 1e-2, name="weight_decay_d"),
            "discriminator_steps": LogUniform(1, 8, name="d_steps_per_g_step"),
            "discriminator_width": LogUniform(64, 1024, name="mlp_width"),
            "discriminator_depth": Choice((3, 4, 5), name="mlp_depth"),
            "discriminator_dropout": Choice((0, 0.1, 0.5), name="mlp_dropout"),
            "gradient_penalty": LogUniform(0.01, 10, name="grad_penalty"),
        }

    def further_parts(self) -> dict[str, nn.Module]:
        """Of the discriminator."""
        return {}

    def discriminator_input(self, features: Tensor, labels: Tensor) -> Tensor:
        return features

    def weighed(self, losses: Tensor, labels: Tensor) -> Tensor:
        """The discriminator's loss, from that of each image."""
        return losses.mean()

    def skips_update(self, step: int) -> bool:
        return (step + 1) % (self.discriminator_steps + 1) < self.discriminator_steps

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        is_discriminators_turn = self.skips_update(self.step)
        with torch.set_grad_enabled(not is_discriminators_turn):
            features = self.features(batch.images)
        with full_precision(features):
            risk = self.cross_entropy(self.logits(features), batch.labels)
            confusion = self._discriminator_loss(features.requires_grad_(), batch)
        if is_discriminators_turn:
            self.discriminator.descend(confusion)
        return {"total": risk - self.adversarial_weight * confusion, "classification": risk, "discriminator": confusion}

    def _discriminator_loss(self, features: Tensor, batch: Batch) -> Tensor:
        assert batch.domains is not None
        inputs = self.discriminator_input(features, batch.labels)
        losses = functional.cross_entropy(self.discriminator.net["layers"](inputs), batch.domains, reduction="none")
        loss = self.weighed(losses, batch.labels)
        if not self.gradient_penalty:
            return loss
        (slopes,) = gradients(losses.sum(), [inputs], differentiable=True)
        return loss + self.gradient_penalty * slopes.square().sum(dim=1).mean()
