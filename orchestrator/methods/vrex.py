"""VREx, from Krueger et al., "Out-of-Distribution Generalization via Risk Extrapolation" (ICML 2021)."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common.annealed import Annealed, anneal_space
from sdgbench.orchestrator.methods.common.distributions import Distribution, LogUniform


class VREx(Annealed):
    """Penalises the variance of the sources' risks."""

    name = "vrex"
    search_space: ClassVar = {"penalty_weight": LogUniform(0.1, 1e5)}

    def __init__(
        self, setup: Setup, *, penalty_weight: NonNegativeFloat = 10.0, anneal_steps: NonNegativeInt | None = None
    ) -> None:
        super().__init__(setup, penalty_weight, anneal_steps)

    @classmethod
    def domainbed_space(cls, is_mnist: bool) -> Mapping[str, Distribution | None]:
        return anneal_space("vrex")

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        risks = self.risks(self.by_source(self.model(batch.images), batch), self.by_source(batch.labels, batch))
        return self.penalised(risks.mean(), risks.var(correction=0))
