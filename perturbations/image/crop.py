"""The geometry of weak views: random resized crops, shifts and flips."""

import math

import torch
from torch import Generator, Tensor

from sdgbench.perturbations.image.upload import upload

_ATTEMPTS = 10
_LARGEST_ASPECT = 4 / 3


def random_crop(images: Tensor, shape: tuple[int, int], least_area: float, generator: Generator) -> Tensor:
    """Each image cropped to at least `least_area` of itself, and resized to the height and width in `shape`."""
    return resized_crop(images, draw_boxes(len(images), images.shape[2], images.shape[3], least_area, generator), shape)


def random_shift(images: Tensor, padding: int, generator: Generator) -> Tensor:
    """Each image cropped at its own size from a copy with a black border."""
    count, _, height, width = images.shape
    corners = torch.randint(2 * padding + 1, (2, count, 1, 1), generator=generator)
    top, left = corners.to(images.device, non_blocking=True)
    each, rows, columns = (torch.arange(size, device=images.device) for size in (count, height, width))
    padded = torch.nn.functional.pad(images, [padding] * 4)
    return padded[each[:, None, None], :, top + rows[:, None], left + columns].permute(0, 3, 1, 2).contiguous()


def random_flip(images: Tensor, generator: Generator) -> Tensor:
    # On a CPU, `where` over the whole batch is several times slower.
    mirrored = upload((torch.rand(len(images), generator=generator) < 0.5).nonzero()[:, 0], images.device)
    return images.clone().index_copy_(0, mirrored, images.index_select(0, mirrored).flip(3))


def draw_boxes(count: int, height: int, width: int, least_area: float, generator: Generator) -> Tensor:
    """Rows of top, left, height and width, distributed as by torchvision's RandomResizedCrop.

    Aspect ratios are relative to the image's own.
    """
    area = torch.empty(count, _ATTEMPTS).uniform_(least_area, 1, generator=generator) * (height * width)
    aspect = torch.empty(count, _ATTEMPTS).uniform_(-1, 1, generator=generator).mul(math.log(_LARGEST_ASPECT)).exp()
    aspect *= width / height
    attempts = torch.stack([area / aspect, area * aspect], dim=2).sqrt().round()
    # When no attempt fits, the whole image is taken.
    whole = torch.tensor([height, width])
    attempts = torch.cat([attempts, whole.expand(count, 1, 2)], dim=1)
    first_fit = ((attempts >= 1) & (attempts <= whole)).all(dim=2).int().argmax(dim=1)
    shape = attempts[torch.arange(count), first_fit]
    corner = (torch.rand(count, 2, generator=generator) * (whole - shape + 1)).floor()
    return torch.cat([corner, shape], dim=1)


def draw_translations(count: int, height: int, width: int, chance: float, generator: Generator) -> Tensor:
    """Boxes as from `draw_boxes`. With the given chance one is 8/9 of each side, and otherwise the whole image."""
    whole = torch.tensor([height, width])
    shape = torch.where(torch.rand(count, 1, generator=generator) < chance, (whole * 8 / 9).round(), whole)
    corner = (torch.rand(count, 2, generator=generator) * (whole - shape + 1)).floor()
    return torch.cat([corner, shape], dim=1)


def resized_crop(images: Tensor, boxes: Tensor, shape: tuple[int, int]) -> Tensor:
    """Each image's own box at the given shape, by antialiased bilinear resampling as two matrix products."""
    top, left, height, width = boxes.to(images.dtype).unbind(1)
    rows = _resampling(top, height, images.shape[2], shape[0], images.device)
    columns = _resampling(left, width, images.shape[3], shape[1], images.device)
    return (rows[:, None] @ images @ columns[:, None].mT).clamp_(0, 1)


def _resampling(start: Tensor, length: Tensor, pixels: int, size: int, device: torch.device) -> Tensor:
    """B x size x pixels: the weight of each input pixel in each output pixel, along one side."""
    start, length = start[:, None], length[:, None]
    stride = length / size
    inputs = torch.arange(pixels, device=start.device) + 0.5 - start
    outputs = (torch.arange(size, device=start.device) + 0.5) * stride
    # These are small, so they are computed beside the boxes, and sent in one piece.
    parts = [inputs.where((inputs > 0) & (inputs < length), math.inf), outputs, stride.clamp(min=1)]
    inputs, outputs, reach = upload(torch.cat(parts, dim=1), device)[:, None].split([pixels, size, 1], dim=2)
    weights: Tensor = (1 - (inputs - outputs.mT).abs_() / reach).clamp_(min=0)
    return weights / weights.sum(dim=2, keepdim=True)
