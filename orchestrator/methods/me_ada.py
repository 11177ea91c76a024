"""ME-ADA, from Zhao et al., "Maximum-Entropy Adversarial Data Augmentation for Improved Generalization and
Robustness" (NeurIPS 2020)."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from sdgbench.orchestrator.methods.ada import ADA
from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.methods.common.ascent import Interval, Phases
from sdgbench.orchestrator.methods.common.distributions import Around


class MEADA(ADA):
    """ADA whose ascent also raises the entropy of the prediction.

    As in its authors' code, each phase perturbs the whole training set, which so doubles, and clips the result to [0,
    1]. Images are generated and stored as in `ada`.

    Args:
        entropy_weight: The weight of the prediction's entropy in the ascent.
    """

    name = "me-ada"
    deviation = "doubles the training set in each phase, but keeps the recipe's number of steps"
    search_space: ClassVar = {"distance_weight": Around(10), "entropy_weight": Around(10)}
    presets: ClassVar = {**ADA.presets, "digits": {**ADA.presets["digits"], "phases": 3}}

    def __init__(
        self,
        setup: Setup,
        *,
        phases: Phases = 2,
        interval: Interval = 0.1,
        inner_steps: PositiveInt = 15,
        inner_lr: PositiveFloat = 20 / 128,
        distance_weight: NonNegativeFloat = 1.0,
        entropy_weight: NonNegativeFloat = 10.0,
    ) -> None:
        super().__init__(
            setup,
            phases=phases,
            interval=interval,
            inner_steps=inner_steps,
            inner_lr=inner_lr,
            distance_weight=distance_weight,
        )
        self.entropy_weight = entropy_weight

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        """An upper bound, in which no version is drawn twice. A version has been through half of the phases."""
        return float(1 + settings["phases"] / 2 * settings["inner_steps"])

    def version_count(self) -> int:
        return 1 << len(self.snapshots)

    def origin(self, index: int, version: int) -> tuple[int, int]:
        """Bit j of a version's number says whether phase j perturbed it."""
        phase = version.bit_length() - 1
        return phase, version - (1 << phase)

    def finished(self, ascended: Tensor) -> Tensor:
        return ascended.clamp(0, 1)

    def bonus(self, images: Tensor, logits: Tensor) -> Tensor:
        log_chances = logits.log_softmax(dim=1)
        entropy = -(log_chances.exp() * log_chances).sum(dim=1)
        return self.entropy_weight * entropy.reshape(len(logits), -1).mean(dim=1)  # over pixels, for segmentation
