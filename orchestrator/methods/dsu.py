"""DSU, from Li et al., "Uncertainty Modeling for Out-of-Distribution Generalization" (ICLR 2022)."""

from typing import ClassVar

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.methods.base import Chance, Setup
from sdgbench.orchestrator.methods.common.distributions import Uniform
from sdgbench.orchestrator.methods.common.restyling import Positioned
from sdgbench.perturbations.feature import dsu
from sdgbench.perturbations.feature.sometimes import Sometimes


class DSU(Positioned):
    """Adds noise to channel means and deviations throughout the network, scaled by their spread over the batch.

    Its usual positions are all that the backbone has. So it is another run than CPerb with `feature: dsu`, which acts
    at one position.
    """

    name = "dsu"
    search_space: ClassVar = {"chance": Uniform(0.1, 1)}
    replicates = True
    known_for = ("pacs",)

    def __init__(self, setup: Setup, *, chance: Chance = 0.5, positions: tuple[str, ...] = ()) -> None:
        super().__init__(setup)
        for position in self.chosen_positions(positions, type(self.model)):
            self.model.attach(position, Sometimes(dsu.DSU(), chance))

    @classmethod
    def usual_positions(cls, backbone: type[Backbone]) -> list[str]:
        return list(backbone.strides)
