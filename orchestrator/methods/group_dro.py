"""GroupDRO, from Sagawa et al., "Distributionally Robust Neural Networks for Group Shifts" (ICLR 2020)."""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common.distributions import LogUniform
from sdgbench.orchestrator.methods.common.domains import DomainMethod


class GroupDRO(DomainMethod):
    """Weighs the sources' risks, and shifts the weight to those whose risk stays high.

    Each source passes through the network by itself, which matters where batch norm is not frozen. With `accumulate`,
    the weights move once for each part of the batch.

    Args:
        shift_rate: The step size of the sources' weights, which DomainBed calls eta.
        divides_loss: Whether the loss is also divided by the number of sources. Through a bug, it was in DomainBed's
            published table.
    """

    name = "groupdro"
    search_space: ClassVar = {"shift_rate": LogUniform(1e-3, 0.1, name="groupdro_eta")}

    log_weights: Tensor

    def __init__(self, setup: Setup, *, shift_rate: NonNegativeFloat = 0.01, divides_loss: bool = False) -> None:
        super().__init__(setup)
        self.shift_rate = shift_rate
        self.divisor = self.sources if divides_loss else 1
        self.register_buffer("log_weights", torch.zeros(self.sources))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        risks = self.risks(self.logits(self.features_by_source(batch)), self.by_source(batch.labels, batch))
        self.log_weights = (self.log_weights + self.shift_rate * risks.detach()).log_softmax(dim=0)
        return {"total": (self.log_weights.exp() * risks).sum() / self.divisor, "classification": risks.mean()}
