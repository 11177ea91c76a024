"""A plugin that is passed as a class."""

import torch

from sdgbench import Method


class Noisy(Method):
    name = "noisy"

    def __init__(self, setup, *, strength: float = 0.1):
        super().__init__(setup)
        self.strength = strength

    def losses(self, batch):
        images = batch.images + self.strength * torch.randn_like(batch.images)
        return {"total": self.cross_entropy(self.model(images), batch.labels)}


SWEEP = {"name": "classy", "benchmark": "demo", "scale": "smoke", "steps": 30, "seeds": 1, "method": "noisy"}
