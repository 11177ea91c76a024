"""A file plugin."""

from sdgbench import Method


class Steady(Method):
    name = "steady"

    def __init__(self, setup, *, weight: float = 0.1):
        super().__init__(setup)
        self.weight = weight

    def losses(self, batch):
        logits = self.model(batch.images)
        return {"total": self.cross_entropy(logits, batch.labels) + self.weight * logits.square().mean()}
