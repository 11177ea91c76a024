import torch

from sdgbench import FeaturePerturbation


class Gain(FeaturePerturbation):
    """Scales each channel at random."""

    name = "gain"

    def __init__(self, *, spread: float = 0.1) -> None:
        super().__init__()
        self.spread = spread

    def perturb(self, x):
        return x * (1 + self.spread * torch.randn_like(x[:, :, :1, :1]))
