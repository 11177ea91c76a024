"""Pro-RandConv, from Choi et al., "Progressive Random Convolutions for Single Domain Generalization" (CVPR 2023)."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Method, Setup
from sdgbench.orchestrator.methods.common.distributions import Around, Uniform
from sdgbench.perturbations.image.randconv import progressive_convolution


class ProRandConv(Method):
    """Trains on each image and on a copy that went several times through one random, deformable convolution block.

    No official code is known, so it follows third parties' code. Our choices: the block's [-1, 1] is the range of the
    pixels, and the original and the convolved images share a pass and weigh the same.

    Args:
        repeats: The most passes through the block.
        offset: The largest deviation of the block's taps, in pixels.
    """

    name = "pro-randconv"
    search_space: ClassVar = {"repeats": Uniform(1, 20), "offset": Around(3)}
    overlapping_groups = ("color", "convolutional")
    replicates = True
    presets: ClassVar = {benchmark: {"offset": 0.2} for benchmark in ("digits", "cifar10", "cifar100")}
    known_for = ()

    def __init__(
        self, setup: Setup, *, repeats: Annotated[int, Field(ge=1, le=100)] = 10, offset: NonNegativeFloat = 0.5
    ) -> None:
        super().__init__(setup)
        self.repeats = repeats
        self.offset = offset

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 2

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        convolved = progressive_convolution(2 * batch.images - 1, self.repeats, self.offset, batch.generator)
        logits = self.model(torch.cat([batch.images, (convolved + 1) / 2]))
        loss = self.cross_entropy(logits, batch.labels.repeat(2))
        return {"total": loss, "classification": loss}
