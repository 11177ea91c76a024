"""CPerb's strong view: a flip, colour jitter and random greyscale, as torchvision defines them."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from sdgbench.perturbations.image.crop import random_flip
from sdgbench.perturbations.image.upload import upload

_CONTRAST, _SATURATION, _HUE = 1, 2, 3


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
    """Change each image's brightness, contrast, saturation and hue (columns 0 to 3 of `changes`) in its own order.

    Hue takes many operations, so it is turned once for all images, between the changes before it and those after.
    The images are sorted by its place in their order, so that those which take a turn lie side by side.
    """
    count, turns = order.shape
    hue_turn = (order == _HUE).int().argmax(dim=1) if turns > _HUE else torch.full((count,), turns)
    hue_turn, places = hue_turn.sort(stable=True)
    changes, order = changes[places].to(images.dtype), order[places]
    steps = torch.stack([-changes.gather(1, order), order == _CONTRAST, order == _SATURATION])
    steps = upload(steps, images.device)[..., None, None, None]
    places, result = upload(places, images.device), torch.empty_like(images)
    starts = torch.searchsorted(hue_turn, torch.arange(turns + 1)).tolist()  # of the images with hue in each turn

    images = images.index_select(0, places)
    for turn in range(turns):
        rows = slice(starts[turn + 1], None)
        _move(images[rows], *steps[:, rows, turn])
    if turns > _HUE:
        images = _hue(images, changes[:, _HUE]).clamp_(0, 1)
        for turn in range(turns):
            rows = slice(starts[turn])
            _move(images[rows], *steps[:, rows, turn])
    return result.index_copy_(0, places, images)


def _grey(images: Tensor) -> Tensor:
    red, green, blue = images.chunk(3, dim=1)
    return (0.2989 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _move(images: Tensor, share: Tensor, is_contrast: Tensor, is_saturation: Tensor) -> None:
    """In place, a share of the way to black for brightness, to the mean grey for contrast, or to the pixel's grey."""
    if len(images):
        grey = _grey(images)
        goal = torch.addcmul(is_contrast * grey.mean((1, 2, 3), keepdim=True), is_saturation, grey)
        images.lerp_(goal, share).clamp_(0, 1)


def _hue(images: Tensor, changes: Tensor) -> Tensor:
    """Turn each hue by its share of a full circle. Hue is counted in sixths: red 0, green 2, blue 4."""
    red, green, blue = images.split(1, dim=1)
    value = torch.maximum(red.maximum(green), blue)
    chroma = value - torch.minimum(red.minimum(green), blue)
    hue = torch.where(
        value == red,
        green - blue,
        torch.where(value == green, (blue - red).add_(chroma, alpha=2), (red - green).add_(chroma, alpha=4)),
    ) / torch.where(chroma > 0, chroma, 1)
    turned = hue + upload(6 * changes[:, None] + torch.tensor([5, 3, 1]), images.device)[..., None, None]
    sector = turned.sub((turned / 6).floor_(), alpha=6)  # several times faster than `%`
    return torch.addcmul(value, chroma, torch.minimum(sector, 4 - sector).clamp_(0, 1), value=-1)
