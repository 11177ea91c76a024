"""Empirical risk minimisation."""

from typing import ClassVar

from torch import Tensor

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.evaluation.scores import Task
from sdgbench.orchestrator.methods.base import Batch, Method


class ERM(Method):
    """The baseline: cross-entropy on the weak view, which is CPerb's route O alone."""

    name = "erm"
    replicates = True
    compiles = True
    tasks: ClassVar[tuple[Task, ...]] = ("classification", "retrieval", "segmentation")

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        loss = self.cross_entropy(self.fast(_logits)(self.model, batch.images), batch.labels)
        return {"total": loss, "classification": loss}


def _logits(model: Backbone, images: Tensor) -> Tensor:
    logits: Tensor = model(images)
    return logits
