"""MMD, after Li, Pan, Wang and Kot, "Domain Generalization with Adversarial Feature Learning" (CVPR 2018)."""

from itertools import combinations

import torch
from torch import Tensor

from sdgbench.orchestrator.methods.common.domains import FeatureAlignment
from sdgbench.orchestrator.methods.common.pairs import squared_distances

_SHARPNESSES = (0.001, 0.01, 0.1, 1, 10, 100, 1000)


class MMD(FeatureAlignment):
    """Lowers the maximum mean discrepancy between the sources' features, under a sum of Gaussian kernels.

    Each source passes through the network by itself, which matters where batch norm is not frozen.
    """

    name = "mmd"

    def distances(self, features: Tensor) -> list[Tensor]:
        sources, count, _ = features.shape
        squared = squared_distances(features.flatten(0, 1))
        kernel = torch.stack([(-sharpness * squared).exp() for sharpness in _SHARPNESSES]).sum(dim=0)
        means = kernel.view(sources, count, sources, count).mean(dim=(1, 3))
        return [means[i, i] + means[j, j] - 2 * means[i, j] for i, j in combinations(range(sources), 2)]
