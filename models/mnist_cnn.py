"""DomainBed's network for its MNIST datasets."""

from collections.abc import Sequence
from typing import ClassVar, cast

from torch import nn

from sdgbench.models.backbone import Backbone, Normalisation


class MNISTCNN(Backbone):
    """Four convolutions with group norm, as DomainBed trains them on ColoredMNIST and RotatedMNIST."""

    name = "mnist-cnn"
    strides: ClassVar = {"layer1": 1, "layer2": 2, "layer3": 2, "layer4": 2}
    default_position = "layer1"
    traits = ("a pooled map",)
    ordinary_layers = True
    megabytes = 1.5
    macs_per_pixel = 93_890

    net: nn.ModuleDict

    def __init__(self, classes: int, normalisation: Normalisation) -> None:
        super().__init__(classes, normalisation)
        blocks = [_block(3, 64, 1), _block(64, 128, 2), _block(128, 128, 1), _block(128, 128, 1)]
        self.net = nn.ModuleDict(dict(zip(self.strides, blocks, strict=True)) | {"fc": nn.Linear(128, classes)})

    @property
    def classifier(self) -> nn.Linear:
        return cast(nn.Linear, self.net["fc"])

    def stages(self) -> dict[str, Sequence[nn.Module]]:
        return {position: [self.net[position]] for position in self.strides}


def _block(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.ReLU(), nn.GroupNorm(8, outputs))
