"""ResNet, from He et al., "Deep Residual Learning for Image Recognition" (CVPR 2016), as torchvision builds it."""

from collections.abc import Sequence
from typing import Any, ClassVar, cast

from torch import nn

from sdgbench.models import weights as pretrained
from sdgbench.models.backbone import Backbone, Normalisation, Trait, Weights


class ResNet(Backbone):
    """What the depths share. A subclass's name is that of its torchvision builder."""

    # `conv1` is the convolution's own output, before its batch norm.
    strides: ClassVar = {"conv1": 2, "maxpool": 4, "layer1": 4, "layer2": 8, "layer3": 16, "layer4": 32}
    default_position = "layer1"
    traits: ClassVar[tuple[Trait, ...]] = ("batch norm", "residual blocks", "a pooled map")

    net: Any

    def __init__(self, classes: int, normalisation: Normalisation, *, weights: Weights) -> None:
        # Importing torchvision takes seconds, which planning should not pay.
        from torchvision.models import get_model

        super().__init__(classes, normalisation)
        self.net = get_model(self.name, num_classes=classes)
        if weights is not None:
            pretrained.load_all_but_head(self.net, pretrained.read(weights, self.hub_file), "fc", weights)

    @property
    def classifier(self) -> nn.Linear:
        return cast(nn.Linear, self.net.fc)

    def stages(self) -> dict[str, Sequence[nn.Module]]:
        net = self.net
        return {
            "conv1": [net.conv1],
            "maxpool": [net.bn1, net.relu, net.maxpool],
            "layer1": [net.layer1],
            "layer2": [net.layer2],
            "layer3": [net.layer3],
            "layer4": [net.layer4],
        }

    def convolutions(self) -> list[nn.Module]:
        layers = (layer for block in self.residual_blocks() for layer in block.children())
        return [self.net.conv1, *(layer for layer in layers if isinstance(layer, nn.Conv2d))]

    def residual_blocks(self) -> list[nn.Module]:
        return [*self.net.layer1, *self.net.layer2, *self.net.layer3, *self.net.layer4]


class ResNet18(ResNet):
    """ResNet-18, by default from torchvision's first ImageNet weights, which the papers use.

    The position `conv1` is the output of the first convolution, before its batch norm.
    """

    name = "resnet18"
    ordinary_layers = True
    gains_from_channels_last = True
    megabytes = 44.8
    macs_per_pixel = 36_150
    plain_model = "torchvision.models.resnet18(num_classes={classes})"

    def __init__(self, classes: int, normalisation: Normalisation, *, weights: Weights = "microsoft/resnet-18") -> None:
        super().__init__(classes, normalisation, weights=weights)


class ResNet50(ResNet):
    """ResNet-50, by default from torchvision's first ImageNet weights, which the papers use.

    The position `conv1` is the output of the first convolution, before its batch norm.
    """

    name = "resnet50"
    ordinary_layers = True
    megabytes = 94.3
    macs_per_pixel = 81_460
    plain_model = "torchvision.models.resnet50(num_classes={classes})"

    def __init__(
        self, classes: int, normalisation: Normalisation, *, weights: Weights = "timm/resnet50.tv_in1k"
    ) -> None:
        super().__init__(classes, normalisation, weights=weights)
