"""OSNet, from Zhou et al., "Omni-Scale Feature Learning for Person Re-Identification" (ICCV 2019).

Modules are named as in the authors' torchreid, so that its checkpoints load unchanged.
"""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, cast

from torch import Tensor, nn

from sdgbench.models import weights as pretrained
from sdgbench.models.backbone import Backbone, Normalisation, Weights


class OSNet(Backbone):
    """OSNet x1.0 for person re-identification, by default from its authors' ImageNet weights."""

    name = "osnet"
    # `conv1` includes the max-pool, and `conv2` and `conv3` their transitions.
    strides: ClassVar = {"conv1": 4, "conv2": 8, "conv3": 16, "conv4": 16, "conv5": 16}
    default_position = "conv2"
    traits = ("batch norm", "residual blocks")
    ordinary_layers = True
    megabytes = 8.8
    macs_per_pixel = 29_870
    hub_file = "osnet_x1_0_imagenet.pth"

    net: nn.ModuleDict

    def __init__(self, classes: int, normalisation: Normalisation, *, weights: Weights = "kaiyangzhou/osnet") -> None:
        super().__init__(classes, normalisation)
        self.net = nn.ModuleDict(
            {
                "conv1": _unit(3, 64, kernel=7, stride=2),
                "maxpool": nn.MaxPool2d(3, 2, 1),
                "conv2": nn.Sequential(_Block(64, 256), _Block(256, 256), _transition(256)),
                "conv3": nn.Sequential(_Block(256, 384), _Block(384, 384), _transition(384)),
                "conv4": nn.Sequential(_Block(384, 512), _Block(512, 512)),
                "conv5": _unit(512, 512),
                "fc": nn.Sequential(nn.Linear(512, 512), nn.BatchNorm1d(512), nn.ReLU()),
                "classifier": nn.Linear(512, classes),
            }
        )
        self.net.apply(_initialise)
        if weights is not None:
            pretrained.load_all_but_head(self.net, pretrained.read(weights, self.hub_file), "classifier", weights)

    @classmethod
    def map_size(cls, position: str, side: int) -> int:
        # The stem pads, and so rounds up. The transitions' average pools round down.
        return super().map_size("conv1", side) // (cls.strides[position] // cls.strides["conv1"])

    @classmethod
    def group_ends(cls) -> list[str]:
        return ["conv2", "conv3", "conv4"]  # `conv5` is a single convolution

    @property
    def classifier(self) -> nn.Linear:
        return cast(nn.Linear, self.net["classifier"])

    def stages(self) -> dict[str, Sequence[nn.Module]]:
        stages: dict[str, Sequence[nn.Module]] = {position: [self.net[position]] for position in self.strides}
        return stages | {"conv1": [self.net["conv1"], self.net["maxpool"]]}

    def convolutions(self) -> list[nn.Module]:
        units = (unit for name, unit in self.net.named_modules() if not name.endswith("downsample"))
        pairs = (pair for unit in units for pair in pairwise(unit.children()))
        return [layer for layer, following in pairs if isinstance(following, nn.BatchNorm2d)]

    def residual_blocks(self) -> list[nn.Module]:
        return [module for module in self.net.modules() if isinstance(module, _Block)]

    def pool(self, features: Tensor) -> Tensor:
        embedding: Tensor = self.net["fc"](super().pool(features))
        return embedding


class _Block(nn.Module):
    """Four streams of growing receptive field, weighted by one gate that they share."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        width = outputs // 4
        self.conv1 = _unit(inputs, width)
        self.conv2a = _lite_unit(width)
        self.conv2b = nn.Sequential(*(_lite_unit(width) for _ in range(2)))
        self.conv2c = nn.Sequential(*(_lite_unit(width) for _ in range(3)))
        self.conv2d = nn.Sequential(*(_lite_unit(width) for _ in range(4)))
        self.gate = _Gate(width)
        self.conv3 = _unit(width, outputs, relu=False)
        self.downsample = nn.Identity() if inputs == outputs else _unit(inputs, outputs, relu=False)

    def forward(self, features: Tensor) -> Tensor:
        narrow = self.conv1(features)
        streams = sum(self.gate(stream(narrow)) for stream in (self.conv2a, self.conv2b, self.conv2c, self.conv2d))
        return nn.functional.relu(self.conv3(streams) + self.downsample(features))


class _Gate(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(width, width // 16, 1)
        self.fc2 = nn.Conv2d(width // 16, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        scores: Tensor = self.fc2(self.fc1(features.mean((2, 3), keepdim=True)).relu())
        return features * scores.sigmoid()


def _unit(inputs: int, outputs: int, *, kernel: int = 1, stride: int = 1, relu: bool = True) -> nn.Module:
    return _named(
        conv=nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        bn=nn.BatchNorm2d(outputs),
        activation=nn.ReLU(inplace=True) if relu else nn.Identity(),
    )


def _lite_unit(width: int) -> nn.Module:
    return _named(
        conv1=nn.Conv2d(width, width, 1, bias=False),
        conv2=nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False),
        bn=nn.BatchNorm2d(width),
        activation=nn.ReLU(inplace=True),
    )


def _transition(width: int) -> nn.Module:
    return nn.Sequential(_unit(width, width), nn.AvgPool2d(2))


def _named(**modules: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(modules))


def _initialise(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d):
        nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
    elif isinstance(module, nn.Linear):
        nn.init.normal_(module.weight, std=0.01)
    if isinstance(module, nn.Conv2d | nn.Linear) and module.bias is not None:
        nn.init.zeros_(module.bias)
