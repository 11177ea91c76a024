import numpy as np
import torch
from torch import nn

from sdgbench import Backbone, Benchmark, Domain, ImageArray, Method


class Noise(Method):
    """Trains on noisy images."""

    name = "noise"

    def __init__(self, setup, *, sigma: float = 0.1):
        super().__init__(setup)
        self.sigma = sigma

    def losses(self, batch):
        noisy = batch.images + self.sigma * torch.randn_like(batch.images)
        return {"total": self.cross_entropy(self.model(noisy), batch.labels)}


class Tiny(Backbone):
    """Two convolutions."""

    name = "tiny"
    strides = {"first": 1, "second": 2}  # image pixels for each pixel of the position's map
    default_position = "first"
    macs_per_pixel = 500  # roughly, for estimates of cost

    def __init__(self, classes, normalisation):
        super().__init__(classes, normalisation)
        self.net = nn.Sequential(nn.Conv2d(3, 8, 3, 1, 1), nn.ReLU(), nn.Conv2d(8, 16, 3, 2, 1), nn.Linear(16, classes))

    @property
    def classifier(self):
        return self.net[3]

    def stages(self):
        return {"first": self.net[:2], "second": self.net[2:3]}


class Tints(Benchmark):
    """Red or green noise, by day and by night."""

    name = "tints"
    title = "Tints"
    needs_data = False  # or else `read` gets the folder of --data
    domains = {"day": "Day", "night": "Night"}
    sources = {"day": 80}  # about how many training images
    classes = ("red", "green")
    recipe = {"backbone": "tiny", "image_size": 16, "batch_size": 8, "lr": 0.1, "schedule": "cosine", "flip": True}
    scales = {"small": {"steps": 50}, "smoke": {"steps": 2}}

    def read(self, data, domain):
        labels = np.arange(100) % 2
        pixels = np.random.RandomState(0).rand(100, 16, 16, 3) + np.eye(3)[labels, None, None]
        images = ImageArray(labels, (pixels * (127 if domain == "day" else 40)).astype(np.uint8))
        parts = {"train": np.arange(80), "val": np.arange(80, 100), "test": np.arange(100)}
        return Domain({name: images.subset(chosen) for name, chosen in parts.items()}, "computed")
