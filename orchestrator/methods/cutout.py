"""Cutout, from DeVries and Taylor, "Improved Regularization of Convolutional Neural Networks with Cutout"
(arXiv 1708.04552, 2017)."""

from typing import Annotated, ClassVar

from pydantic import Field
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common.augmentation import Augmentation
from sdgbench.orchestrator.methods.common.distributions import Uniform
from sdgbench.perturbations.image.cutout import cut_out


class Cutout(Augmentation):
    """Zeroes a random square of each normalised image.

    Args:
        hole: The square's side, as a share of the image's shorter one. The defaults give 16 px on CIFAR-10 and 8 px on
            CIFAR-100.
    """

    name = "cutout"
    search_space: ClassVar = {"hole": Uniform(0.1, 0.7)}
    overlapping_groups = ("arithmetic",)
    replicates = True
    presets: ClassVar = {"cifar100": {"hole": 0.25}}
    known_for = ("cifar10", "cifar100")

    def __init__(self, setup: Setup, *, hole: Annotated[float, Field(gt=0, le=1)] = 0.5) -> None:
        super().__init__(setup)
        self.hole = hole

    def augment(self, batch: Batch) -> tuple[Tensor, Tensor]:
        side = max(round(self.hole * min(batch.images.shape[2:])), 1)
        return cut_out(batch.images, side, self.model.mean, batch.generator), batch.labels
