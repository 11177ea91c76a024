"""CORAL, from Sun and Saenko, "Deep CORAL: Correlation Alignment for Deep Domain Adaptation" (ECCV Workshops 2016)."""

from itertools import combinations

from torch import Tensor

from sdgbench.orchestrator.methods.common.domains import FeatureAlignment


class CORAL(FeatureAlignment):
    """Makes the means and covariances of the sources' features alike.

    Each source passes through the network by itself, which matters where batch norm is not frozen.
    """

    name = "coral"

    def distances(self, features: Tensor) -> list[Tensor]:
        means = features.mean(dim=1)
        centred = features - means[:, None]
        covariances = centred.mT @ centred / (features.shape[1] - 1)
        return [
            (means[i] - means[j]).square().mean() + (covariances[i] - covariances[j]).square().mean()
            for i, j in combinations(range(len(features)), 2)
        ]
