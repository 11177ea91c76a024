"""MixStyle, from Zhou et al., "Domain Generalization with MixStyle" (ICLR 2021)."""

import torch
from torch import Tensor

from sdgbench.perturbations.feature.mixing import PairMixing
from sdgbench.perturbations.feature.patches import Patches


class MixStyle(PairMixing):
    """Blends each image's channel means and deviations with another image's."""

    name = "mixstyle"

    def mix(self, x: Tensor, own: Tensor, partner: Tensor) -> Tensor:
        whole = Patches(x, correction=1, detach=True)
        return whole.restyle(whole.mean[partner].lerp(whole.mean, own), whole.std[partner].lerp(whole.std, own))


class CrossDomainMixStyle(MixStyle):
    """Each image's partner is of another source. The sources must alternate in the batch, as the loop's do."""

    def __init__(self, sources: int, alpha: float) -> None:
        super().__init__(alpha=alpha)
        self.sources = sources

    def draw_partners(self, x: Tensor) -> Tensor:
        rows = torch.rand(len(x) // self.sources, self.sources, device=x.device).argsort(dim=0)
        shift = int(torch.randint(1, self.sources, ()))
        return (rows * self.sources + torch.arange(self.sources, device=x.device)).roll(shift, dims=1).flatten()
