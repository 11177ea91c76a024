"""CutMix, from Yun et al., "CutMix: Regularization Strategy to Train Strong Classifiers with Localizable Features"
(ICCV 2019)."""

from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Chance, Setup
from sdgbench.orchestrator.methods.common.augmentation import Augmentation
from sdgbench.orchestrator.methods.common.distributions import Around, Uniform


class CutMix(Augmentation):
    """Pastes a box from another image of the batch, and weights the two labels by their areas.

    It is torchvision's.

    Args:
        chance: The chance that a batch is mixed.
        concentration: The paper's alpha, of the Beta distribution from which the box's area is drawn.
    """

    name = "cutmix"
    search_space: ClassVar = {"chance": Uniform(0.1, 1), "concentration": Around(5)}
    replicates = True
    presets: ClassVar = {"imagenet": {"chance": 1}, "smoke": {"chance": 1}}
    known_for = ("cifar10", "cifar100")

    def __init__(self, setup: Setup, *, chance: Chance = 0.5, concentration: PositiveFloat = 1.0) -> None:
        from torchvision.transforms import v2

        super().__init__(setup)
        self.chance = chance
        self.mix = v2.CutMix(alpha=concentration, num_classes=setup.model.classes)

    def augment(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if torch.rand((), generator=batch.generator) >= self.chance:
            return batch.images, batch.labels
        images, shares = self.mix(batch.images, batch.labels)
        return images, shares
