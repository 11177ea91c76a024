"""MixStyle, from Zhou et al., "Domain Generalization with MixStyle" (ICLR 2021)."""

from pydantic import PositiveFloat

from sdgbench.orchestrator.methods.base import Chance, Setup
from sdgbench.orchestrator.methods.common.restyling import Positioned
from sdgbench.perturbations.feature import mixstyle
from sdgbench.perturbations.feature.sometimes import Sometimes


class MixStyle(Positioned):
    """Blends the channel means and deviations of pairs of images after the early groups of blocks."""

    name = "mixstyle"
    replicates = True
    known_for = ("pacs", "reid")

    # `alpha` is named as in the perturbation, so that `mixstyle.alpha` means the same for both.
    def __init__(
        self, setup: Setup, *, chance: Chance = 0.5, positions: tuple[str, ...] = (), alpha: PositiveFloat = 0.1
    ) -> None:
        super().__init__(setup)
        for position in self.chosen_positions(positions, type(self.model)):
            self.model.attach(position, Sometimes(mixstyle.MixStyle(alpha=alpha), chance))
