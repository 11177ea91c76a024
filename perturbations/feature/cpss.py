"""Cross-patch style swap (CPSS), from Zhao et al., "Source-Free Open Compound Domain Adaptation in Semantic
Segmentation".
"""

import torch
from torch import Tensor

from sdgbench.perturbations.feature.base import FeaturePerturbation
from sdgbench.perturbations.feature.patches import Patches, equal_cuts


class CPSS(FeaturePerturbation):
    """Swaps styles among the quarters of all images in the batch, with one permutation for every channel."""

    name = "cpss"

    @property
    def smallest_map(self) -> tuple[int, int]:
        return 2, 2

    def perturb(self, x: Tensor) -> Tensor:
        return self.swap(x, torch.randperm(4 * len(x), device=x.device))

    def swap(self, x: Tensor, order: Tensor) -> Tensor:
        """Quarter q of image b takes the style of quarter number `order[4 * b + q]`."""
        quarters = Patches(x, equal_cuts(x.shape[2], 2), equal_cuts(x.shape[3], 2), correction=1, detach=True)

        def received(statistic: Tensor) -> Tensor:
            return statistic.mT.flatten(0, 1)[order].view(len(x), 4, -1).mT

        return quarters.restyle(received(quarters.mean), received(quarters.std))
