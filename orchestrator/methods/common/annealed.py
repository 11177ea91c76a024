"""What the methods share whose penalty gets its full weight only after some steps."""

from typing import ClassVar

from torch import Tensor

from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.methods.common.distributions import Distribution, LogUniform
from sdgbench.orchestrator.methods.common.domains import DomainMethod

DOMAINBED_STEPS = 5001


class Annealed(DomainMethod):
    """The optimiser restarts at that step, since its moments were taken of much smaller gradients.

    Args:
        penalty_weight: The penalty's weight after `anneal_steps`. Until then it is 1.
        anneal_steps: The step at which the penalty gets its full weight and the optimiser restarts. `none` means a
            tenth of the run.
    """

    early_weight: ClassVar[float] = 1
    usual_tenths: ClassVar[int] = 1  # of the run, if `anneal_steps` is not given

    def __init__(self, setup: Setup, penalty_weight: float, anneal_steps: int | None) -> None:
        super().__init__(setup)
        self.penalty_weight = penalty_weight
        self.anneal_steps = self.usual_tenths * setup.steps // 10 if anneal_steps is None else anneal_steps

    def restarts_optimiser(self, step: int) -> bool:
        return step == self.anneal_steps

    def penalised(self, risk: Tensor, penalty: Tensor) -> dict[str, Tensor]:
        weight = self.penalty_weight if self.step >= self.anneal_steps else self.early_weight
        return {"total": risk + weight * penalty, "classification": risk, "penalty": penalty}


def anneal_space(prefix: str) -> dict[str, Distribution]:
    """DomainBed's for IRM and VREx."""
    return {
        "penalty_weight": LogUniform(0.1, 1e5, name=f"{prefix}_lambda"),
        "anneal_steps": LogUniform(1, 1e4, name=f"{prefix}_penalty_anneal_iters", of_steps=DOMAINBED_STEPS),
    }
