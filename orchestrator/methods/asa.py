"""ASA, which we take to be Zhang et al., "Adversarial Style Augmentation for Domain Generalization"
(arXiv 2301.12643).
"""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.methods.common.distributions import Around
from sdgbench.orchestrator.methods.common.inner import evaluating
from sdgbench.orchestrator.methods.common.restyling import Positioned
from sdgbench.orchestrator.methods.dsu import DSU
from sdgbench.perturbations.feature.advstyle import AdvStyle


class ASA(Positioned):
    """DSU, with scales of noise that are in turn the batch's and learned to raise the loss.

    Its usual positions are DSU's: all that the backbone has.

    Args:
        reversal: What the reversed gradient of the learned scales is multiplied by.
    """

    name = "asa"
    search_space: ClassVar = {"reversal": Around(5)}
    known_for = ()

    def __init__(self, setup: Setup, *, positions: tuple[str, ...] = (), reversal: NonNegativeFloat = 10.0) -> None:
        super().__init__(setup)
        for position in self.chosen_positions(positions, type(self.model)):
            self.model.attach(position, AdvStyle(_channels(self.model, position, setup.image_shape), reversal))

    @classmethod
    def usual_positions(cls, backbone: type[Backbone]) -> list[str]:
        return DSU.usual_positions(backbone)


def _channels(model: Backbone, position: str, shape: tuple[int, int]) -> int:
    """Found with a blank image, since the optimiser needs the scales before the first batch."""
    counts = []

    def count(maps: Tensor) -> Tensor:
        counts.append(maps.shape[1])
        return maps

    with torch.no_grad(), evaluating(model):
        model.restyle(model.before(model.mean.expand(1, -1, *shape), position), count)
    return counts[0]
