"""MixStyle, from Zhou et al., "Domain Generalization with MixStyle" (ICLR 2021)."""

from torch import Tensor

from sdgbench.perturbations.feature.mixing import PairMixing
from sdgbench.perturbations.feature.patches import Patches


class MixStyle(PairMixing):
    """Blends each image's channel means and deviations with another image's."""

    name = "mixstyle"

    def mix(self, x: Tensor, own: Tensor, partner: Tensor) -> Tensor:
        whole = Patches(x, correction=1, detach=True)
        return whole.restyle(whole.mean[partner].lerp(whole.mean, own), whole.std[partner].lerp(whole.std, own))
