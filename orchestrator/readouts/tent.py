"""Tent, from Wang et al., "Tent: Fully Test-Time Adaptation by Entropy Minimization" (ICLR 2021)."""

import torch
from pydantic import PositiveFloat
from torch import Tensor

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.readouts.batch_norm import BatchSize, BatchStatistics, batch_norms


def entropies(logits: Tensor) -> Tensor:
    return -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1)


class Tent(BatchStatistics):
    """Uses each test batch's statistics, and trains batch norm's scales and shifts to make predictions confident.

    It predicts a batch first, and then takes one step to lower the entropy of those predictions. The defaults are those
    of the authors' CIFAR example.

    Args:
        lr: The learning rate, for Adam.
    """

    name = "tent"
    passes = 2.5

    def __init__(self, model: Backbone, *, batch_size: BatchSize = None, lr: PositiveFloat = 1e-3) -> None:
        super().__init__(model, batch_size=batch_size)
        trained = [parameter.requires_grad_() for norm in batch_norms(model) for parameter in norm.parameters()]
        self._optimiser = torch.optim.Adam(trained, lr, fused=True)

    def predict(self, images: Tensor) -> Tensor:
        """The logits are those from before the step."""
        logits = super().predict(images)
        entropies(logits.float()).mean().backward()
        self._optimiser.step()
        self._optimiser.zero_grad()
        return logits
