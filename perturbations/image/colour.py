"""CPerb's strong view: a flip, colour jitter and random greyscale, as torchvision defines them."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from sdgbench.perturbations.image.crop import random_flip


def strong_view(images: Tensor, jitter: float, greyscale: float, flip: bool, generator: Generator) -> Tensor:
    """`jitter` is the strength of all four colour changes; `greyscale` is the chance that an image turns grey."""
    if flip:
        images = random_flip(images, generator)
    return random_greyscale(random_jitter(images, [jitter] * 4, generator), greyscale, generator)


def random_greyscale(images: Tensor, chance: float, generator: Generator) -> Tensor:
    return sometimes(_grey(images), images, chance, generator)


def sometimes(changed: Tensor, images: Tensor, chance: float, generator: Generator) -> Tensor:
    """Each image replaced, with the given chance, by its changed version."""
    chosen = torch.rand(len(images), 1, 1, 1, generator=generator) < chance
    return torch.where(chosen.to(images.device, non_blocking=True), changed, images)


def random_jitter(images: Tensor, strengths: Sequence[float], generator: Generator) -> Tensor:
    """`strengths` are those of brightness, contrast, saturation and hue, or of the first few."""
    bounds = torch.tensor(strengths, dtype=torch.float32)
    changes = torch.rand(len(images), len(bounds), generator=generator) * (2 * bounds) - bounds
    return colour_jitter(images, changes, torch.rand(len(images), len(bounds), generator=generator).argsort(dim=1))


def colour_jitter(images: Tensor, changes: Tensor, order: Tensor) -> Tensor:
    """Change each image's brightness, contrast, saturation and hue (columns 0 to 3 of `changes`) in its own order."""
    images = images.clone()
    changes = changes.to(images.device, images.dtype, non_blocking=True)
    for turn in order.unbind(1):
        for number, adjust in enumerate((_brightness, _contrast, _saturation, _hue)):
            chosen = (turn == number).nonzero()[:, 0].to(images.device, non_blocking=True)
            if len(chosen):
                adjusted = adjust(images.index_select(0, chosen), changes[chosen, number, None, None, None])
                images.index_copy_(0, chosen, adjusted.clamp_(0, 1))
    return images


def _grey(images: Tensor) -> Tensor:
    red, green, blue = images.chunk(3, dim=1)
    return 0.2989 * red + 0.587 * green + 0.114 * blue


def _brightness(images: Tensor, change: Tensor) -> Tensor:
    return images * (1 + change)


def _contrast(images: Tensor, change: Tensor) -> Tensor:
    return images + change * (images - _grey(images).mean((1, 2, 3), keepdim=True))


def _saturation(images: Tensor, change: Tensor) -> Tensor:
    return images + change * (images - _grey(images))


def _hue(images: Tensor, change: Tensor) -> Tensor:
    """Turn the hue by `change` of a full circle. Hue is counted in sixths: red 0, green 2, blue 4."""
    red, green, blue = images.split(1, dim=1)
    value = torch.maximum(red.maximum(green), blue)
    chroma = value - torch.minimum(red.minimum(green), blue)
    unit = torch.where(chroma > 0, chroma, 1)
    hue = torch.where(
        value == red,
        (green - blue) / unit,
        torch.where(value == green, 2 + (blue - red) / unit, 4 + (red - green) / unit),
    )
    turned = hue + 6 * change + torch.arange(5, 0, -2, device=images.device)[:, None, None]
    sector = turned - 6 * (turned / 6).floor()  # several times faster than `%`
    return value - chroma * torch.minimum(sector, 4 - sector).clamp(0, 1)
