"""FCN-32s, from Long et al., "Fully Convolutional Networks for Semantic Segmentation" (CVPR 2015), on ResNet-50."""

from typing import ClassVar

from torch import Tensor, nn

from sdgbench.models.backbone import Backbone, Normalisation, Trait, Weights
from sdgbench.models.resnet import ResNet, ResNet50


class FCN(ResNet):
    """FCN-32s on ResNet-50, for segmentation: every place of the last map is classified, and the logits are enlarged.

    It has no skip connections, so nothing bypasses a perturbation at any position. `image_size` must be a multiple of
    32.
    """

    name = "fcn"
    segments = True
    traits: ClassVar[tuple[Trait, ...]] = ("batch norm", "residual blocks")
    ordinary_layers = True
    megabytes = ResNet50.megabytes
    macs_per_pixel = ResNet50.macs_per_pixel

    def __init__(
        self, classes: int, normalisation: Normalisation, *, weights: Weights = "timm/resnet50.tv_in1k"
    ) -> None:
        # ResNet's own constructor would look for a torchvision model of this class's name.
        Backbone.__init__(self, classes, normalisation)
        self.net = ResNet50(classes, normalisation, weights=weights).net

    def forward(self, images: Tensor) -> Tensor:
        return self.outputs(images)[1]

    def outputs(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of the last map, and B x classes x H x W logits."""
        features = self.before(images, "layer4")
        return self.pool(features), self._segment(features, images.shape[2], images.shape[3])

    def after(self, features: Tensor, position: str) -> Tensor:
        """Features do not tell the images' size, so it is taken to be a multiple of the position's stride."""
        height, width = (side * self.strides[position] for side in features.shape[2:])
        return self._segment(nn.Sequential(*self._cut(position)[1])(features), height, width)

    def _segment(self, features: Tensor, height: int, width: int) -> Tensor:
        # The linear layer at every place is the paper's 1 x 1 convolution.
        places = features.permute(0, 2, 3, 1)
        coarse = self.classify(places.flatten(0, 2)).unflatten(0, places.shape[:3]).permute(0, 3, 1, 2)
        logits: Tensor = nn.functional.interpolate(coarse, scale_factor=self.strides["layer4"], mode="bilinear")
        return logits[:, :, :height, :width].contiguous()
