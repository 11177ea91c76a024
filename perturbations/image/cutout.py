"""Cutout's square."""

import torch
from torch import Generator, Tensor


def cut_out(images: Tensor, side: int, fill: Tensor, generator: Generator) -> Tensor:
    """A square of each image in the colour `fill`. Its centre is uniform, so the border may clip it."""
    inside = []
    for size in images.shape[2:]:
        start = torch.randint(size, (len(images), 1), generator=generator) - side // 2
        pixels = torch.arange(size)
        inside.append(((pixels >= start) & (pixels < start + side)).to(images.device, non_blocking=True))
    rows, columns = inside
    return torch.where(rows[:, None, :, None] & columns[:, None, None, :], fill, images)
