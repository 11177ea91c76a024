"""pAdaIN, from Nuriel et al., "Permuted AdaIN: Reducing the Bias Towards Global Statistics in Image Classification"
(CVPR 2021).
"""

import torch
from torch import Tensor

from sdgbench.perturbations.feature.base import FeaturePerturbation
from sdgbench.perturbations.feature.patches import Patches

_EPS = 1e-5


class PermutedAdaIN(FeaturePerturbation):
    """Gives each image the channel means and deviations of another, through which no gradient flows."""

    def perturb(self, x: Tensor) -> Tensor:
        return x if x.shape[2:] == (1, 1) else self.swap(x, torch.randperm(len(x), device=x.device))

    def swap(self, x: Tensor, partner: Tensor) -> Tensor:
        whole = Patches(x, eps=_EPS, correction=1)
        # The authors add eps to the deviation that they divide by, although it is under the root already.
        std = whole.std[partner].detach() * whole.std / (whole.std + _EPS)
        return whole.restyle(whole.mean[partner].detach(), std)
