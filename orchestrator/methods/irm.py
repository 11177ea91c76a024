"""IRM, from Arjovsky, Bottou, Gulrajani and Lopez-Paz, "Invariant Risk Minimization" (2019)."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common.annealed import Annealed, anneal_space
from sdgbench.orchestrator.methods.common.distributions import Distribution, LogUniform


class IRM(Annealed):
    """Penalises a network whose logits some source would rather have scaled up or down."""

    name = "irm"
    needs_sources = 1
    search_space: ClassVar = {"penalty_weight": LogUniform(0.1, 1e5)}

    def __init__(
        self, setup: Setup, *, penalty_weight: NonNegativeFloat = 100.0, anneal_steps: NonNegativeInt | None = None
    ) -> None:
        super().__init__(setup, penalty_weight, anneal_steps)

    @classmethod
    def domainbed_space(cls, is_mnist: bool) -> Mapping[str, Distribution | None]:
        return anneal_space("irm")

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, labels = (self.by_source(each, batch) for each in (self.model(batch.images), batch.labels))
        return self.penalised(self.risks(logits, labels).mean(), invariance_penalty(logits, labels))


def invariance_penalty(logits: Tensor, labels: Tensor) -> Tensor:
    """For each source, the product of two halves' slopes of the cross-entropy in the logits' scale; then the mean."""
    slopes = (logits.softmax(dim=2) * logits).sum(dim=2) - logits.gather(2, labels[..., None])[..., 0]
    return (slopes[:, ::2].mean(dim=1) * slopes[:, 1::2].mean(dim=1)).mean()
