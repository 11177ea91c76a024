"""What the methods share that only change the batch."""

from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Method


class Augmentation(Method):
    """Cross-entropy on an augmented batch, which takes the place of the weak view."""

    def augment(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Images, and their B labels or B x classes shares."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        images, labels = self.augment(batch)
        loss = self.cross_entropy(self.model(images), labels)
        return {"total": loss, "classification": loss}
