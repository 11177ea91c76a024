"""ABA, from Cheng, Gokhale and Yang, "Adversarial Bayesian Augmentation for Single-Source Domain Generalization"
(ICCV 2023).
"""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Generator, Tensor

from sdgbench.orchestrator.methods.alt import ALT
from sdgbench.orchestrator.methods.base import Chance, Setup, Share
from sdgbench.orchestrator.methods.common.distributions import Around, Uniform
from sdgbench.orchestrator.methods.networks.transformation import BayesianConvolution, Transformation, mean_divergence


class ABA(ALT):
    """Keeps predictions consistent under two draws of a Bayesian network trained, for each batch, to fool them.

    It is ALT with a Bayesian adversary, whose weights are drawn from learned distributions. It follows its authors'
    code (shengcheng/ABA), which covers Digits alone, in these points:

    - The adversary has five layers, with kernels of size 1, 3, 5 or 7. Its weights start with a deviation of 0.31.
    - The third view is a second draw of the adversary, in place of RandConv.
    - The adversary's loss has no total variation, and the KL divergence from the prior is subtracted from it.

    We chose the prior of N(0, 1 / fan-in), Kaiming's first means, the width of 18 channels, and the KL term's weight.
    We also draw a kernel size for each layer and batch, and keep ALT's clamp. With these choices, a newly drawn
    adversary gives images that are nearly binary.

    Args:
        kl_weight: The weight of the KL divergence in the adversary's loss.
    """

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
        layers = [layer for layer in self.adversary.net if isinstance(layer, BayesianConvolution)]
        return -self.kl_weight * mean_divergence(layers)

    @torch.no_grad()
    def third_view(self, normalised: Tensor, generator: Generator) -> Tensor:
        """A second draw from what the adversary has learnt."""
        drawn: Tensor = self.adversary.net(normalised)
        return drawn
