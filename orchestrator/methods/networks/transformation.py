"""The small image-to-image networks that ALT and ABA draw afresh, and train, for each batch."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

_WIDTH = 18
_SIZES = (1, 3, 5, 7)  # of a Bayesian kernel
_FIRST_DEVIATION = 0.31  # of a Bayesian weight


class Convolution(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, size: int = 3) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2)

    def redraw(self) -> None:
        nn.init.kaiming_normal_(self.weight)  # the bias persists, as in ALT's code


class BayesianConvolution(Convolution):
    """Its weights are independent Gaussians around `weight`, drawn at each call. Their prior is N(0, 1 / fan-in).

    `redraw` also draws the kernel's size. A smaller kernel is the middle of the largest, so that the optimiser and
    checkpoints see one shape.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, max(_SIZES))
        self.log_deviation = nn.Parameter(torch.empty_like(self.weight))
        self.redraw()

    def redraw(self) -> None:
        self.size = _SIZES[int(torch.randint(len(_SIZES), ()))]
        nn.init.normal_(self.weight, std=math.sqrt(2) * self._prior_deviation)  # Kaiming's, at this size
        nn.init.constant_(self.log_deviation, math.log(_FIRST_DEVIATION))

    def forward(self, features: Tensor) -> Tensor:
        mean, log_deviation = self._kernel()
        weight = mean + log_deviation.exp() * torch.randn_like(mean)
        return nn.functional.conv2d(features, weight, self.bias, padding=self.size // 2)

    def relative_to_prior(self) -> tuple[Tensor, Tensor]:
        """The mean and the log deviation of each weight in use, in units of the prior's deviation."""
        mean, log_deviation = self._kernel()
        return (mean / self._prior_deviation).flatten(), (log_deviation - math.log(self._prior_deviation)).flatten()

    @property
    def _prior_deviation(self) -> float:
        return 1 / math.sqrt(self.in_channels * self.size**2)

    def _kernel(self) -> tuple[Tensor, Tensor]:
        margin = (max(_SIZES) - self.size) // 2
        middle = slice(margin, margin + self.size)
        return self.weight[..., middle, middle], self.log_deviation[..., middle, middle]


def mean_divergence(layers: Sequence[BayesianConvolution]) -> Tensor:
    """The KL divergence from the prior, averaged over all weights in use."""
    mean, log_ratio = map(torch.cat, zip(*(layer.relative_to_prior() for layer in layers), strict=True))
    return (((2 * log_ratio).exp() + mean.square() - 1) / 2 - log_ratio).mean()


class Transformation(nn.Sequential):
    """Convolutions with leaky ReLUs between them, from normalised images to normalised images."""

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
