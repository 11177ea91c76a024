"""CrossNorm, from Tang et al., "CrossNorm and SelfNorm for Generalization under Distribution Shifts" (ICCV 2021)."""

import math
from typing import Literal

import torch
from torch import Tensor

from sdgbench.perturbations.feature.base import FeaturePerturbation
from sdgbench.perturbations.feature.patches import Patches

Boxes = Literal["neither", "style", "content", "both"]
Box = tuple[slice, slice]

WHOLE: Box = slice(None), slice(None)
_EPS = 1e-5
_LEAST_AREA = 0.1


class CrossNorm(FeaturePerturbation):
    """Gives each image the channel means and deviations of another.

    With a `style` box they are those of a random part of the partner. With a `content` box only a part is restyled.
    """

    def __init__(self, boxes: Boxes = "neither") -> None:
        super().__init__()
        self.boxes = boxes

    def perturb(self, x: Tensor) -> Tensor:
        style, content = (
            random_box(x.shape[2], x.shape[3]) if self.boxes in (role, "both") else WHOLE
            for role in ("style", "content")
        )
        return self.swap(x, torch.randperm(len(x), device=x.device), style, content)

    def swap(self, x: Tensor, partner: Tensor, style: Box = WHOLE, content: Box = WHOLE) -> Tensor:
        own = Patches(x[:, :, content[0], content[1]], eps=_EPS, correction=1)
        other = own if style == content else Patches(x[:, :, style[0], style[1]], eps=_EPS, correction=1)
        restyled = own.restyle(other.mean[partner], other.std[partner])
        if content == WHOLE:
            return restyled
        out = x.clone()
        out[:, :, content[0], content[1]] = restyled
        return out


def random_box(height: int, width: int) -> Box:
    """A box of uniform area and centre, clipped to the map, and drawn again until it covers over a tenth of it."""
    while True:
        area, row, column = torch.rand(3, device="cpu").tolist()
        rows, columns = _span(row, math.sqrt(area), height), _span(column, math.sqrt(area), width)
        if (rows.stop - rows.start) * (columns.stop - columns.start) > _LEAST_AREA * height * width:
            return rows, columns


def _span(centre: float, length: float, size: int) -> slice:
    # Rounded to the nearest border: the authors round half the length down, which leaves a 2 x 2 map no box at all.
    return slice(round(size * max(centre - length / 2, 0)), round(size * min(centre + length / 2, 1)))
