"""UniStyle, from Lee et al., "Cross-Domain Ensemble Distillation for Domain Generalization" (ECCV 2022)."""

import torch
from torch import Tensor, nn

from sdgbench.perturbations.feature.patches import Patches


class UniStyle(nn.Module):
    """Gives every channel of every image mean 0 and deviation 1, in evaluation mode too."""

    def forward(self, x: Tensor) -> Tensor:
        whole = Patches(x.to(torch.promote_types(x.dtype, torch.float32)), correction=1)
        return whole.restyle(torch.zeros_like(whole.mean), torch.ones_like(whole.std)).to(x.dtype)
