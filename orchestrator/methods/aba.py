"""ABA, from Cheng, Gokhale and Yang, "Adversarial Bayesian Augmentation for Single-Source Domain Generalization"
(ICCV 2023). The Bayesian layers' prior and starting point, and the weight of their KL term, are our choices."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from sdgbench.orchestrator.methods.alt import ALT
from sdgbench.orchestrator.methods.base import Chance, Setup, Share
from sdgbench.orchestrator.methods.networks.transformation import BayesianConvolution, Transformation


class ABA(ALT):
    """ALT with a Bayesian network as the adversary, whose weights are drawn from a learnt distribution."""

    name = "aba"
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
    ) -> None:
        super().__init__(setup, warm_up=warm_up, inner_steps=inner_steps, inner_lr=inner_lr, js_share=js_share)
        self.kl_weight = kl_weight

    def new_adversary(self) -> Transformation:
        return Transformation(4, BayesianConvolution)

    def penalty(self, transformed: Tensor) -> Tensor:
        """ALT's, plus the mean divergence of a weight from its prior."""
        divergences = [layer.divergences() for layer in self.adversary.net if isinstance(layer, BayesianConvolution)]
        return super().penalty(transformed) + self.kl_weight * torch.cat(divergences).mean()
