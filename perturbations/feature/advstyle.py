"""AdvStyle, from Zhang et al., "Adversarial Style Augmentation for Domain Generalization" (arXiv 2301.12643)."""

import torch
from torch import Tensor, nn

from sdgbench.perturbations.feature.base import FeaturePerturbation
from sdgbench.perturbations.feature.dsu import DSU, uncertainty
from sdgbench.perturbations.feature.patches import Patches


class AdvStyle(FeaturePerturbation):
    """With equal chance: nothing, DSU, or DSU with learned scales of noise.

    The scales start as DSU's own on the first batch that uses them. Their gradient is reversed and multiplied by
    `reversal`, so the optimiser that lowers the loss moves them to raise it.
    """

    started: Tensor

    def __init__(self, channels: int, reversal: float) -> None:
        super().__init__()
        self.reversal = reversal
        self.dsu = DSU()
        self.scales = nn.Parameter(torch.zeros(2, channels, 1))  # of the means and of the deviations
        self.register_buffer("started", torch.tensor(False))

    def perturb(self, x: Tensor) -> Tensor:
        choice = int(torch.randint(3, (), device="cpu"))
        if choice == 0:
            return x
        mean_noise, std_noise = torch.randn(2, *x.shape[:2], 1, device=x.device, dtype=x.dtype)
        return (self.dsu.restyle if choice == 1 else self.restyle)(x, mean_noise, std_noise)

    def restyle(self, x: Tensor, mean_noise: Tensor, std_noise: Tensor) -> Tensor:
        """With the learned scales. Both noises are B x C x 1."""
        whole = Patches(x, correction=1)
        with torch.no_grad():
            # Not an `if`, which would wait for the device.
            of_batch = torch.cat([uncertainty(whole.mean), uncertainty(whole.std)])
            self.scales.copy_(torch.where(self.started, self.scales, of_batch))
            self.started.fill_(True)
        fixed = self.scales.detach()
        mean_scale, std_scale = fixed - self.reversal * (self.scales - fixed)
        return whole.restyle(whole.mean + mean_noise * mean_scale, whole.std + std_noise * std_scale)
