"""Resampling B x H x W masks of classes. Each pixel takes the class under its centre, as classes cannot be averaged."""

import torch
from torch import Tensor


def resized_masks(masks: Tensor, shape: tuple[int, int]) -> Tensor:
    return cropped_masks(masks, torch.tensor([0, 0, *masks.shape[1:]]).expand(len(masks), 4), shape)


def cropped_masks(masks: Tensor, boxes: Tensor, shape: tuple[int, int]) -> Tensor:
    """Each mask's own box, a row of top, left, height and width, at the given shape."""
    top, left, height, width = boxes.long().to(masks.device, non_blocking=True).unbind(1)
    each = torch.arange(len(masks), device=masks.device)
    rows, columns = _nearest(top, height, shape[0]), _nearest(left, width, shape[1])
    return masks[each[:, None, None], rows[:, :, None], columns[:, None, :]]


def _nearest(start: Tensor, length: Tensor, size: int) -> Tensor:
    """B x size: the input pixel of each output pixel, along one side."""
    return start[:, None] + (2 * torch.arange(size, device=start.device) + 1) * length[:, None] // (2 * size)
