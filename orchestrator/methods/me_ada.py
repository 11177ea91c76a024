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
    """ADA whose ascent also raises the entropy of the prediction."""

    name = "me-ada"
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
    def simplify(cls, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        if settings["entropy_weight"]:
            return cls.name, dict(settings)
        return ADA.name, {name: value for name, value in settings.items() if name != "entropy_weight"}

    def bonus(self, images: Tensor, logits: Tensor) -> Tensor:
        log_chances = logits.log_softmax(dim=1)
        entropy = -(log_chances.exp() * log_chances).sum(dim=1)
        return self.entropy_weight * entropy.reshape(len(logits), -1).mean(dim=1)  # over pixels, for segmentation
