"""Random convolutions, which keep shapes and replace local texture. A batch shares one draw, as in the papers."""

import math

import torch
from torch import Generator, Tensor

_SIZES = (1, 3, 5, 7)


def random_convolution(images: Tensor, mix: bool, generator: Generator) -> Tensor:
    """Normalised images through one random filter. With `mix`, a uniform share of the original is blended back in."""
    size = _SIZES[int(torch.randint(len(_SIZES), (), generator=generator))]
    weight = _random_filter(images.shape[1], size, generator).to(images.device, images.dtype, non_blocking=True)
    with torch.autocast(images.device.type, enabled=False):
        convolved = torch.nn.functional.conv2d(images, weight, padding=size // 2)
    return images.lerp(convolved, float(torch.rand((), generator=generator))) if mix else convolved


def _random_filter(channels: int, size: int, generator: Generator) -> Tensor:
    return torch.randn(channels, channels, size, size, generator=generator) / math.sqrt(channels * size**2)
