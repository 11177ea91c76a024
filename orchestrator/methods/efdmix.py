"""EFDMix, from Zhang et al., "Exact Feature Distribution Matching for Arbitrary Style Transfer and Domain
Generalization" (CVPR 2022).
"""

from typing import ClassVar

from pydantic import PositiveFloat

from sdgbench.orchestrator.methods.base import Chance, Setup
from sdgbench.orchestrator.methods.common.distributions import Around, Uniform
from sdgbench.orchestrator.methods.common.restyling import Positioned
from sdgbench.perturbations.feature import efdmix
from sdgbench.perturbations.feature.sometimes import Sometimes


class EFDMix(Positioned):
    """Blends the sorted channel values of pairs of images after the early groups of blocks.

    Its usual positions are after each group of blocks but the last.

    Args:
        alpha: The parameter of the Beta distribution from which an image's share of its own style is drawn.
    """

    name = "efdmix"
    search_space: ClassVar = {"chance": Uniform(0.1, 1), "alpha": Around(5)}
    replicates = True
    known_for = ("pacs", "reid")

    # `alpha` is named as in the perturbation, so that `efdmix.alpha` means the same for both.
    def __init__(
        self, setup: Setup, *, chance: Chance = 0.5, positions: tuple[str, ...] = (), alpha: PositiveFloat = 0.1
    ) -> None:
        super().__init__(setup)
        for position in self.chosen_positions(positions, type(self.model)):
            self.model.attach(position, Sometimes(efdmix.EFDMix(alpha=alpha), chance))
