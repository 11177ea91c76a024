"""Empirical risk minimisation."""

from torch import Tensor

from orchestrator.methods.base import Batch, Method


class ERM(Method):
    """The baseline: cross-entropy on the weak view, which is CPerb's route O alone."""

    name = "erm"
    tasks = ("classification", "retrieval", "segmentation")

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        loss = self.cross_entropy(self.model(batch.images), batch.labels)
        return {"total": loss, "classification": loss}
