"""RandAugment, from Cubuk, Zoph, Shlens and Le, "RandAugment: Practical Automated Data Augmentation with a Reduced
Search Space" (NeurIPS 2020)."""

from typing import Annotated, ClassVar

from pydantic import Field
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common.augmentation import Augmentation
from sdgbench.perturbations.image.policies import rand_augment


class RandAugment(Augmentation):
    """Puts each image through a few random operations of one magnitude."""

    name = "randaugment"
    presets: ClassVar = {"digits": {"operations": 3, "magnitude": 4}}  # PDEN's, which draws from 16 operations, not 14
    known_for = ("imagenet",)

    def __init__(
        self,
        setup: Setup,
        *,
        operations: Annotated[int, Field(ge=1, le=16)] = 2,
        magnitude: Annotated[int, Field(ge=0, le=30)] = 9,
    ) -> None:
        super().__init__(setup)
        self.operations = operations
        self.magnitude = magnitude

    def augment(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return rand_augment(batch.images, self.operations, self.magnitude, batch.generator), batch.labels
