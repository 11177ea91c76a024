"""ABA, from Cheng, Gokhale and Yang, "Adversarial Bayesian Augmentation for Single-Source Domain Generalization"
(ICCV 2023).

It follows the authors' code (shengcheng/ABA), which covers Digits alone. The Bayesian layers' prior, first means and
width, how often their kernel sizes are drawn, and the weight of their KL term, are our choices.
"""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Generator, Tensor

from sdgbench.orchestrator.methods.alt import ALT
from sdgbench.orchestrator.methods.base import Chance, Setup, Share
from sdgbench.orchestrator.methods.common.distributions import Around, Uniform
from sdgbench.orchestrator.methods.networks.transformation import BayesianConvolution, Transformation


class ABA(ALT):
    """Keeps predictions consistent under two draws of a Bayesian network trained, for each batch, to fool them."""

    name = "aba"
    search_space: ClassVar = {"js_share": Uniform(0.25, 0.9), "kl_weight": Around(10)}
    overlapping_groups = ("color", "convolutional")
    revision = 2
    known_for = ()

    def __init__(
        self,
        setup: Setup,
        *,
        warm_up: Share = 0.2,
        inner_steps: PositiveInt = 10,
        inner_lr: PositiveFloat = 5e-5,
        js_share: Chance = 0.75,
        kl_weight: NonNegativeFloat = 1.0,
        centred: bool = False,
    ) -> None:
        super().__init__(
            setup, warm_up=warm_up, inner_steps=inner_steps, inner_lr=inner_lr, js_share=js_share, centred=centred
        )
        self.kl_weight = kl_weight

    def new_adversary(self) -> Transformation:
        return Transformation(5, BayesianConvolution)

    def penalty(self, transformed: Tensor) -> Tensor:
        """A weight's mean divergence from its prior. The authors' code subtracts it, and so rewards it."""
        divergences = [layer.divergences() for layer in self.adversary.net if isinstance(layer, BayesianConvolution)]
        return -self.kl_weight * torch.cat(divergences).mean()

    @torch.no_grad()
    def third_view(self, normalised: Tensor, generator: Generator) -> Tensor:
        """A second draw from what the adversary has learnt."""
        drawn: Tensor = self.adversary.net(normalised)
        return drawn
