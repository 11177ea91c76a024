"""Gaussian blur with a deviation for each image."""

import torch
from torch import Generator, Tensor
from torch.nn.functional import conv2d, pad

_DEVIATIONS = (0.1, 2.0)  # in pixels
_RADIUS = 6  # three of the largest


def random_blur(images: Tensor, generator: Generator) -> Tensor:
    return gaussian_blur(images, torch.empty(len(images)).uniform_(*_DEVIATIONS, generator=generator))


def gaussian_blur(images: Tensor, deviations: Tensor) -> Tensor:
    """Edge pixels are repeated beyond the border."""
    taps = torch.arange(-_RADIUS, _RADIUS + 1)
    kernels = (-(taps**2) / (2 * deviations[:, None] ** 2)).softmax(dim=1).repeat_interleave(images.shape[1], dim=0)
    kernels = kernels.to(images.device, images.dtype, non_blocking=True)
    with torch.autocast(images.device.type, enabled=False):
        planes = pad(images, [_RADIUS] * 4, mode="replicate").flatten(0, 1)
        for kernel in (kernels[:, None, :, None], kernels[:, None, None, :]):
            planes = conv2d(planes, kernel, groups=len(kernels))
    return planes.reshape(images.shape).clamp_(0, 1)
