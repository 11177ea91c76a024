"""AutoAugment, from Cubuk et al., "AutoAugment: Learning Augmentation Strategies from Data" (CVPR 2019)."""

from typing import ClassVar

from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common.augmentation import Augmentation
from sdgbench.perturbations.image.policies import Policy, auto_augment


class AutoAugment(Augmentation):
    """Puts each image through a pair of operations from one of the paper's three learned policies.

    Args:
        policy: The dataset on which the policy was learned.
    """

    name = "autoaugment"
    overlapping_groups = ("color", "contrast", "geometric")
    replicates = True
    presets: ClassVar = {
        "cifar10": {"policy": "cifar10"},
        "cifar100": {"policy": "cifar10"},
        "digits": {"policy": "svhn"},
    }
    known_for = ("cifar10", "cifar100", "digits", "imagenet")

    def __init__(self, setup: Setup, *, policy: Policy = "imagenet") -> None:
        super().__init__(setup)
        self.policy = policy

    def augment(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return auto_augment(batch.images, self.policy, batch.generator), batch.labels
