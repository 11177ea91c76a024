"""WideResNet, from Zagoruyko and Komodakis, "Wide Residual Networks" (BMVC 2016), without dropout."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, cast

from pydantic import AfterValidator, PositiveInt
from torch import Tensor, nn

from sdgbench.models.backbone import Backbone, Normalisation


def _whole_blocks(depth: int) -> int:
    if depth < 10 or depth % 6 != 4:
        raise ValueError("the depth must be 6n + 4 for n blocks in each group, such as 10, 16, 28 or 40")
    return depth


Depth = Annotated[int, AfterValidator(_whole_blocks)]


class WideResNet(Backbone):
    """WideResNet-depth-width for small images such as CIFAR's, trained from scratch.

    Args:
        depth: The number of layers, which is 6n + 4 for n blocks in each group.
        width: The factor by which the groups are wider than a plain ResNet's.
    """

    name = "wideresnet"
    strides: ClassVar = {"conv1": 1, "layer1": 1, "layer2": 2, "layer3": 4}
    default_position = "layer1"
    traits = ("batch norm", "residual blocks", "a pooled map")
    ordinary_layers = True
    megabytes = 11
    macs_per_pixel = 383_400

    net: nn.ModuleDict

    def __init__(
        self, classes: int, normalisation: Normalisation, *, depth: Depth = 16, width: PositiveInt = 4
    ) -> None:
        super().__init__(classes, normalisation)
        blocks = (_whole_blocks(depth) - 4) // 6
        self.net = nn.ModuleDict(
            {
                "conv1": _conv(3, 16, 3),
                "layer1": _group(blocks, 16, 16 * width, 1),
                "layer2": _group(blocks, 16 * width, 32 * width, 2),
                "layer3": _group(blocks, 32 * width, 64 * width, 2),
                "bn": nn.BatchNorm2d(64 * width),
                "fc": nn.Linear(64 * width, classes),
            }
        )

    @classmethod
    def macs_per_pixel_with(cls, settings: Mapping[str, Any]) -> float:
        # A subclass's own constructor may build anything.
        if cls.__init__ is not WideResNet.__init__:
            return cls.macs_per_pixel
        convolutions, total, inputs = (settings["depth"] - 4) // 3, 9.0 * 3 * 16, 16
        for stride in (1, 2, 4):
            outputs = 16 * stride * settings["width"]
            shortcut = inputs * outputs if inputs != outputs else 0
            total += (9 * outputs * (inputs + (convolutions - 1) * outputs) + shortcut) / stride**2
            inputs = outputs
        return total

    @property
    def classifier(self) -> nn.Linear:
        return cast(nn.Linear, self.net["fc"])

    def stages(self) -> dict[str, Sequence[nn.Module]]:
        return {position: [self.net[position]] for position in self.strides}

    def convolutions(self) -> list[nn.Module]:
        blocks = self.residual_blocks()
        return [self.net["conv1"], *(block.get_submodule(name) for block in blocks for name in ("conv1", "conv2"))]

    def residual_blocks(self) -> list[nn.Module]:
        return [module for module in self.net.modules() if isinstance(module, _Block)]

    def final_map(self, features: Tensor) -> Tensor:
        return nn.functional.relu(self.net["bn"](features))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = _conv(inputs, outputs, 3, stride)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.conv2 = _conv(outputs, outputs, 3)
        self.shortcut = None if inputs == outputs else _conv(inputs, outputs, 1, stride)

    def forward(self, features: Tensor) -> Tensor:
        activated = self.bn1(features).relu()
        residual: Tensor = self.conv2(self.bn2(self.conv1(activated)).relu())
        return residual + (features if self.shortcut is None else self.shortcut(activated))


def _group(blocks: int, inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(_Block(inputs, outputs, stride), *(_Block(outputs, outputs, 1) for _ in range(blocks - 1)))


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv
