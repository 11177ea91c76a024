"""The weak view: a random resized crop and a flip."""

import math

import torch
from torch import Generator, Tensor

_ATTEMPTS = 10
_LARGEST_ASPECT = 4 / 3


def weak_view(images: Tensor, size: int, least_area: float, flip: bool, generator: Generator) -> Tensor:
    """Square images cropped to at least `least_area` of themselves and resized to `size`; half mirrored if `flip`."""
    crops = resized_crop(images, draw_boxes(len(images), images.shape[3], least_area, generator), size)
    return random_flip(crops, generator) if flip else crops


def random_flip(images: Tensor, generator: Generator) -> Tensor:
    mirrored = torch.rand(len(images), 1, 1, 1, generator=generator) < 0.5
    return torch.where(mirrored.to(images.device, non_blocking=True), images.flip(3), images)


def draw_boxes(count: int, side: int, least_area: float, generator: Generator) -> Tensor:
    """Rows of top, left, height and width in a square, distributed as by torchvision's RandomResizedCrop."""
    area = torch.empty(count, _ATTEMPTS).uniform_(least_area, 1, generator=generator) * side**2
    aspect = torch.empty(count, _ATTEMPTS).uniform_(-1, 1, generator=generator).mul(math.log(_LARGEST_ASPECT)).exp()
    attempts = torch.stack([area / aspect, area * aspect], dim=2).sqrt().round()
    # When no attempt fits, the whole image is taken.
    attempts = torch.cat([attempts, attempts.new_full((count, 1, 2), side)], dim=1)
    first_fit = ((attempts >= 1) & (attempts <= side)).all(dim=2).int().argmax(dim=1)
    shape = attempts[torch.arange(count), first_fit]
    corner = (torch.rand(count, 2, generator=generator) * (side - shape + 1)).floor()
    return torch.cat([corner, shape], dim=1)


def resized_crop(images: Tensor, boxes: Tensor, size: int) -> Tensor:
    """Each image's own box at size x size, by antialiased bilinear resampling as two matrix products."""
    top, left, height, width = boxes.to(images.device, images.dtype, non_blocking=True).unbind(1)
    rows = _resampling(top, height, images.shape[2], size)
    columns = _resampling(left, width, images.shape[3], size)
    return (rows[:, None] @ images @ columns[:, None].mT).clamp_(0, 1)


def _resampling(start: Tensor, length: Tensor, pixels: int, size: int) -> Tensor:
    """B x size x pixels: the weight of each input pixel in each output pixel, along one side."""
    start, length = start[:, None, None], length[:, None, None]
    stride = length / size
    inputs = torch.arange(pixels, device=start.device) + 0.5 - start
    outputs = (torch.arange(size, device=start.device)[:, None] + 0.5) * stride
    weights = (1 - (inputs - outputs).abs() / stride.clamp(min=1)).clamp(min=0) * ((inputs > 0) & (inputs < length))
    return weights / weights.sum(dim=2, keepdim=True)
