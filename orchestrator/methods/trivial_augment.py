"""TrivialAugment, from Müller and Hutter, "TrivialAugment: Tuning-free Yet State-of-the-Art Data Augmentation"
(ICCV 2021)."""

from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch
from sdgbench.orchestrator.methods.common.augmentation import Augmentation
from sdgbench.perturbations.image.policies import trivial_augment


class TrivialAugment(Augmentation):
    """Puts each image through one random operation at a random strength. It has nothing to tune.

    It has torchvision's operations and ranges, with a draw for each image.
    """

    name = "trivialaugment"
    replicates = True
    overlapping_groups = ("color", "contrast", "geometric")

    def augment(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return trivial_augment(batch.images, batch.generator), batch.labels
