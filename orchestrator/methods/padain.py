"""pAdaIN, from Nuriel et al., "Permuted AdaIN: Reducing the Bias Towards Global Statistics in Image Classification"
(CVPR 2021).
"""

from typing import ClassVar

from sdgbench.orchestrator.methods.base import Chance, Setup
from sdgbench.orchestrator.methods.common.distributions import LogUniform
from sdgbench.orchestrator.methods.common.restyling import Restyling
from sdgbench.perturbations.feature.padain import PermutedAdaIN
from sdgbench.perturbations.feature.sometimes import Sometimes


class PAdaIN(Restyling):
    """Now and then swaps channel means and deviations among images, between a convolution and its batch norm.

    It acts after each convolution of the main path.
    """

    name = "padain"
    search_space: ClassVar = {"chance": LogUniform(0.001, 0.1)}
    replicates = True
    needs = ("batch norm",)
    known_for = ("pacs",)
    presets: ClassVar = {"smoke": {"chance": 0.5}}  # or a few steps might never swap

    def __init__(self, setup: Setup, *, chance: Chance = 0.01) -> None:
        super().__init__(setup)
        for convolution in self.model.convolutions():
            self.model.attach_after(convolution, Sometimes(PermutedAdaIN(), chance))
