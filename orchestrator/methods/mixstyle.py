"""MixStyle, from Zhou et al., "Domain Generalization with MixStyle" (ICLR 2021)."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import PositiveFloat

from sdgbench.orchestrator.methods.base import Chance, Context, Method, Setup
from sdgbench.orchestrator.methods.common.distributions import Around, Uniform
from sdgbench.orchestrator.methods.common.restyling import Positioned
from sdgbench.perturbations.feature import mixstyle
from sdgbench.perturbations.feature.sometimes import Sometimes


class MixStyle(Positioned):
    """Blends the channel means and deviations of pairs of images after the early groups of blocks.

    Its usual positions are after each group of blocks but the last.

    Args:
        alpha: The parameter of the Beta distribution from which an image's share of its own style is drawn.
        partners: Whether an image's partner is any image of the batch, or one from another source.
    """

    name = "mixstyle"
    search_space: ClassVar = {"chance": Uniform(0.1, 1), "alpha": Around(5)}
    replicates = True
    known_for = ("pacs", "reid")

    # `alpha` is named as in the perturbation, so that `mixstyle.alpha` means the same for both.
    def __init__(
        self,
        setup: Setup,
        *,
        chance: Chance = 0.5,
        positions: tuple[str, ...] = (),
        alpha: PositiveFloat = 0.1,
        partners: Literal["random", "cross-domain"] = "random",
    ) -> None:
        super().__init__(setup)
        for position in self.chosen_positions(positions, type(self.model)):
            is_random = partners == "random"
            mixing = mixstyle.MixStyle(alpha=alpha) if is_random else mixstyle.CrossDomainMixStyle(setup.sources, alpha)
            self.model.attach(position, Sometimes(mixing, chance))

    @classmethod
    def obstacle(cls, settings: Mapping[str, Any], context: Context) -> str | None:
        alternates = context.sources > 1 and context.equal_shares and cls.choose_images is Method.choose_images
        if settings.get("partners") == "cross-domain" and not alternates:
            return f"{cls.name} mixes across domains only if a batch has as many images from each of several sources"
        return super().obstacle(settings, context)
