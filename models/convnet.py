"""A small network for the demo."""

from collections.abc import Sequence
from typing import ClassVar, cast

from torch import nn

from sdgbench.models.backbone import Backbone, Normalisation


class ConvNet(Backbone):
    """Three blocks of convolution, batch norm and ReLU, trained from scratch in seconds."""

    name = "convnet"
    strides: ClassVar = {"layer1": 1, "layer2": 2, "layer3": 4}
    default_position = "layer1"
    traits = ("batch norm", "a pooled map")
    ordinary_layers = True
    megabytes = 0.1
    macs_per_pixel = 2_740

    net: nn.ModuleDict

    def __init__(self, classes: int, normalisation: Normalisation) -> None:
        super().__init__(classes, normalisation)
        self.net = nn.ModuleDict(
            {
                "layer1": _block(3, 16, 1),
                "layer2": _block(16, 32, 2),
                "layer3": _block(32, 64, 2),
                "fc": nn.Linear(64, classes),
            }
        )

    @property
    def classifier(self) -> nn.Linear:
        return cast(nn.Linear, self.net["fc"])

    def stages(self) -> dict[str, Sequence[nn.Module]]:
        return {position: [self.net[position]] for position in self.strides}


def _block(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())
