"""The draw that MixStyle and EFDMix share."""

import torch
from pydantic import PositiveFloat
from torch import Tensor

from sdgbench.perturbations.feature.base import FeaturePerturbation


class PairMixing(FeaturePerturbation):
    """Mixes each image's style with a random partner's, keeping a share of its own drawn from Beta(alpha, alpha).

    Args:
        alpha: The parameter of the Beta distribution from which an image's share of its own style is drawn.
    """

    def __init__(self, *, alpha: PositiveFloat = 0.1) -> None:
        super().__init__()
        self.alpha = alpha

    def perturb(self, x: Tensor) -> Tensor:
        alpha = x.new_full((len(x), 1, 1), self.alpha)
        own = torch.distributions.Beta(alpha, alpha, validate_args=False).sample()
        return self.mix(x, own, self.draw_partners(x))

    def draw_partners(self, x: Tensor) -> Tensor:
        return torch.randperm(len(x), device=x.device)

    def mix(self, x: Tensor, own: Tensor, partner: Tensor) -> Tensor:
        """`own` is the papers' lambda, B x 1 x 1; `partner` is a permutation of the batch."""
        raise NotImplementedError
