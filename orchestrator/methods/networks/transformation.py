"""The small image-to-image networks that ALT and ABA draw afresh, and train, for each batch."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

_WIDTH = 18
_FIRST_DEVIATION = 0.1  # of a Bayesian weight, as a share of its prior's


class Convolution(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def redraw(self) -> None:
        nn.init.kaiming_normal_(self.weight)  # the bias persists, as in ALT's code


class BayesianConvolution(Convolution):
    """Its weights are independent Gaussians around `weight`, drawn at each call. Their prior is N(0, 1 / fan-in)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.prior_deviation = 1 / math.sqrt(self.weight[0].numel())
        self.log_deviation = nn.Parameter(torch.empty_like(self.weight))
        self.redraw()

    def redraw(self) -> None:
        super().redraw()
        nn.init.constant_(self.log_deviation, math.log(_FIRST_DEVIATION * self.prior_deviation))

    def forward(self, features: Tensor) -> Tensor:
        weight = self.weight + self.log_deviation.exp() * torch.randn_like(self.weight)
        return nn.functional.conv2d(features, weight, self.bias, padding=1)

    def divergences(self) -> Tensor:
        """Each weight's KL divergence from the prior."""
        log_ratio = self.log_deviation - math.log(self.prior_deviation)
        return (
            (2 * log_ratio).exp() + (self.weight / self.prior_deviation).square() - 1
        ).flatten() / 2 - log_ratio.flatten()


class Transformation(nn.Sequential):
    """3 x 3 convolutions with leaky ReLUs between them, from normalised images to normalised images."""

    def __init__(self, layers: int, convolution: Callable[[int, int], Convolution]) -> None:
        widths = [3, *[_WIDTH] * (layers - 1), 3]
        modules = [module for pair in pairwise(widths) for module in (convolution(*pair), nn.LeakyReLU(0.2))]
        super().__init__(*modules[:-1])

    def forward(self, images: Tensor) -> Tensor:
        transformed: Tensor = super().forward(images)  # type: ignore[no-untyped-call]
        # ALT's code clamps like this although the images are normalised, and its results come from doing so.
        return transformed.float().clamp(1e-4, 1)

    def redraw(self) -> None:
        for layer in self:
            if isinstance(layer, Convolution):
                layer.redraw()
