"""What the methods share that attach modules to the feature maps of the backbone."""

from collections.abc import Mapping, Sequence
from typing import Any

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.errors import choose
from sdgbench.orchestrator.methods.base import Context
from sdgbench.orchestrator.methods.erm import ERM


class Restyling(ERM):
    """Cross-entropy on one pass, whose maps are restyled on the way.

    Args:
        chance: The chance that a batch is perturbed, which is drawn for each position. With 0, the run is ERM's.
    """

    @classmethod
    def simplify(cls, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        return (ERM.name, {}) if settings.get("chance") == 0 else super().simplify(settings)


class Positioned(Restyling):
    """Restyles at the setting `positions`, or where that is empty, at the method's usual places in the backbone.

    Args:
        positions: The backbone's positions at which features are perturbed. Empty means the method's usual ones.
    """

    @classmethod
    def usual_positions(cls, backbone: type[Backbone]) -> list[str]:
        """After each group of blocks but the last, whose statistics tell the class more than the style."""
        ends = backbone.group_ends()
        return ends[:-1] or ends

    @classmethod
    def chosen_positions(cls, stated: Sequence[str], backbone: type[Backbone]) -> list[str]:
        """Once each and in the network's order, so that every way of listing them is one run."""
        named = {choose(f"position of {backbone.name}", position, backbone.strides) for position in stated}
        return [position for position in backbone.strides if position in named] or cls.usual_positions(backbone)

    @classmethod
    def complete(cls, settings: Mapping[str, Any], context: Context) -> dict[str, Any]:
        return {**settings, "positions": cls.chosen_positions(settings["positions"], context.backbone)}
