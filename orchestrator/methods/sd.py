"""Spectral decoupling, from Pezeshki et al., "Gradient Starvation: A Learning Proclivity in Neural Networks"
(NeurIPS 2021)."""

from typing import ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Method, Setup
from sdgbench.orchestrator.methods.common.distributions import LogUniform


class SpectralDecoupling(Method):
    """SD: penalises the squared logits, so that no one feature can explain the labels away.

    Args:
        penalty_weight: The weight of the mean squared logit.
    """

    name = "sd"
    tasks = ("classification",)
    replicates = True
    search_space: ClassVar = {"penalty_weight": LogUniform(1e-5, 0.1, name="sd_reg")}

    def __init__(self, setup: Setup, *, penalty_weight: NonNegativeFloat = 0.1) -> None:
        super().__init__(setup)
        self.penalty_weight = penalty_weight

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.model(batch.images)
        risk, penalty = self.cross_entropy(logits, batch.labels), logits.square().mean()
        return {"total": risk + self.penalty_weight * penalty, "classification": risk, "penalty": penalty}
