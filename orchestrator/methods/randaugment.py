"""RandAugment, from Cubuk, Zoph, Shlens and Le, "RandAugment: Practical Automated Data Augmentation with a Reduced
Search Space" (NeurIPS 2020)."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common.augmentation import Augmentation
from sdgbench.orchestrator.methods.common.distributions import Choice, Uniform
from sdgbench.perturbations.image.pden_randaugment import pden_rand_augment
from sdgbench.perturbations.image.policies import rand_augment

# The two give a magnitude quite different meanings.
OperationSet = Literal["torchvision", "pden"]
RAND_AUGMENT = {"torchvision": rand_augment, "pden": pden_rand_augment}


class RandAugment(Augmentation):
    """Puts each image through a few random operations of one magnitude.

    Two sets of operations are in use, and the same magnitude means very different things in each. In PDEN's set, an
    operation's value is low + (high - low) x magnitude / 30, which makes a small magnitude harsh. At a magnitude of 4,
    colour, contrast, brightness and sharpness get a factor of 0.34, and posterising keeps one bit. The threshold for
    solarising is 34, the grey square is 5 px, and a shift is 13 px at any image size.

    Args:
        operations: How many operations an image goes through.
        magnitude: The magnitude of each operation.
        operation_set: torchvision's 14 operations, or the 16 of PDEN's code with its ranges.
    """

    name = "randaugment"
    search_space: ClassVar = {"operations": Choice((1, 2, 3)), "magnitude": Uniform(3, 20)}
    overlapping_groups = ("color", "contrast", "geometric")
    replicates = True
    presets: ClassVar = {"digits": {"operations": 3, "magnitude": 4, "operation_set": "pden"}}
    known_for = ("imagenet",)

    def __init__(
        self,
        setup: Setup,
        *,
        operations: Annotated[int, Field(ge=1, le=16)] = 2,
        magnitude: Annotated[int, Field(ge=0, le=30)] = 9,
        operation_set: OperationSet = "torchvision",
    ) -> None:
        super().__init__(setup)
        self.operations = operations
        self.magnitude = magnitude
        self.rand_augment = RAND_AUGMENT[operation_set]

    def augment(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.rand_augment(batch.images, self.operations, self.magnitude, batch.generator), batch.labels
