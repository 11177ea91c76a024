"""DSU, from Li et al., "Uncertainty Modeling for Out-of-Distribution Generalization" (ICLR 2022)."""

import torch
from torch import Tensor

from sdgbench.perturbations.feature.base import FeaturePerturbation
from sdgbench.perturbations.feature.patches import Patches

_EPS = 1e-6


class DSU(FeaturePerturbation):
    """Adds Gaussian noise to channel means and deviations, scaled by their spread over the batch."""

    name = "dsu"

    def perturb(self, x: Tensor) -> Tensor:
        mean_noise, std_noise = torch.randn(2, *x.shape[:2], 1, device=x.device, dtype=x.dtype)
        return self.restyle(x, mean_noise, std_noise)

    def restyle(self, x: Tensor, mean_noise: Tensor, std_noise: Tensor) -> Tensor:
        """Both noises are B x C x 1."""
        whole = Patches(x, eps=_EPS, correction=1)
        return whole.restyle(
            whole.mean + mean_noise * uncertainty(whole.mean), whole.std + std_noise * uncertainty(whole.std)
        )


def uncertainty(statistic: Tensor) -> Tensor:
    """The deviation over the batch, 1 x C x 1."""
    # Unbiased as in the authors' code, except for a batch of one, where that is NaN.
    return (statistic.var(dim=0, correction=min(1, len(statistic) - 1), keepdim=True) + _EPS).sqrt()
