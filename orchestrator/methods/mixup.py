"""Mixup, from Zhang, Cisse, Dauphin and Lopez-Paz, "mixup: Beyond Empirical Risk Minimization" (ICLR 2018)."""

from typing import ClassVar

from pydantic import PositiveFloat
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common.augmentation import Augmentation
from sdgbench.orchestrator.methods.common.distributions import Around


class Mixup(Augmentation):
    """Blends each image and its label with another of the batch, by one share drawn from a Beta distribution.

    It is torchvision's. The partner is the image before, which is random since batches are.

    Args:
        concentration: The paper's alpha, of that Beta distribution.
    """

    name = "mixup"
    search_space: ClassVar = {"concentration": Around(5)}
    replicates = True
    presets: ClassVar = {"imagenet": {"concentration": 0.2}}
    known_for = ("cifar10", "cifar100")

    def __init__(self, setup: Setup, *, concentration: PositiveFloat = 1.0) -> None:
        from torchvision.transforms import v2

        super().__init__(setup)
        self.mix = v2.MixUp(alpha=concentration, num_classes=setup.model.classes)

    def augment(self, batch: Batch) -> tuple[Tensor, Tensor]:
        images, shares = self.mix(batch.images, batch.labels)
        return images, shares
