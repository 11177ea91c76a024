"""The network of the Digits benchmark, from Volpi et al., "Generalizing to Unseen Domains via Adversarial Data
Augmentation" (NeurIPS 2018), as PDEN builds it."""

from collections.abc import Sequence
from typing import ClassVar, cast

import torch
from torch import Tensor, nn

from sdgbench.models.backbone import Backbone, Normalisation

_MAP = 5  # the last map's side at 32 px


class DigitNet(Backbone):
    """Two convolutions and two fully connected layers, without batch norm, for digits of 32 px."""

    name = "digitnet"
    strides: ClassVar = {"conv1": 2, "conv2": 4}
    default_position = "conv1"
    ordinary_layers = True
    megabytes = 18.2
    macs_per_pixel = 27_900  # at 32 px

    net: nn.ModuleDict

    def __init__(self, classes: int, normalisation: Normalisation) -> None:
        super().__init__(classes, normalisation)
        self.net = nn.ModuleDict(
            {
                "conv1": nn.Sequential(nn.Conv2d(3, 64, 5), nn.MaxPool2d(2), nn.ReLU()),
                "conv2": nn.Sequential(nn.Conv2d(64, 128, 5), nn.MaxPool2d(2), nn.ReLU()),
                "hidden": nn.Sequential(nn.Linear(128 * _MAP**2, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU()),
                "fc": nn.Linear(1024, classes),
            }
        )

    @classmethod
    def map_size(cls, position: str, side: int) -> int:
        # The convolutions are not padded.
        for _ in range(list(cls.strides).index(position) + 1):
            side = max(side - 4, 0) // 2
        return side

    @property
    def classifier(self) -> nn.Linear:
        return cast(nn.Linear, self.net["fc"])

    def stages(self) -> dict[str, Sequence[nn.Module]]:
        return {position: [self.net[position]] for position in self.strides}

    def before(self, images: Tensor, position: str, passes: int = 1) -> Tensor:
        # Pooling is much faster in this layout, on a CPU too.
        return super().before(images.contiguous(memory_format=torch.channels_last), position, passes)

    def pool(self, features: Tensor) -> Tensor:
        if features.shape[2:] != (_MAP, _MAP):
            features = nn.functional.adaptive_avg_pool2d(features, _MAP)
        hidden: Tensor = self.net["hidden"](features.flatten(1))
        return hidden
