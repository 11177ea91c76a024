"""EFDMix, from Zhang et al., "Exact Feature Distribution Matching for Arbitrary Style Transfer and Domain
Generalization" (CVPR 2022).
"""

import torch
from torch import Tensor

from sdgbench.perturbations.feature.mixing import PairMixing


class EFDMix(PairMixing):
    """Moves each value of a channel towards the value of the same rank in another image."""

    name = "efdmix"

    def mix(self, x: Tensor, own: Tensor, partner: Tensor) -> Tensor:
        values = x.flatten(2)
        ascending, places = values.sort(dim=2, stable=True)
        matched = torch.zeros_like(values).scatter(2, places, ascending[partner])
        return (values + (1 - own) * (matched - values.detach())).reshape(x.shape)
