"""AdvST's twelve operations. Each image has parameters of its own, through which gradients pass."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, conv2d, grid_sample

from sdgbench.perturbations.image.upload import upload

_HOLES, _HOLE_SIDE = 8, 16


class Learnable(NamedTuple):
    change: Callable[[Tensor, Tensor], Tensor]  # of images, and of B x parameters x 1 x 1
    parameters: int = 0
    low: float = 0
    high: float = 1
    is_clamped: bool = True  # or else the range is only where the parameters start
    is_random: bool = False  # whether each call draws anew

    def first_parameters(self, images: Tensor) -> Tensor:
        return images.new_empty(len(images), self.parameters, 1, 1).uniform_(self.low, self.high)

    def apply(self, images: Tensor, parameters: Tensor) -> Tensor:
        return self.change(images, parameters.clamp(self.low, self.high) if self.is_clamped else parameters).clamp(0, 1)


def draw_chain() -> list[Learnable]:
    """One to three different operations, of which only the first may be HSV."""
    length = int(torch.randint(1, 4, ()))
    while True:
        names = [list(OPERATIONS)[number] for number in torch.randperm(len(OPERATIONS))[:length].tolist()]
        if "hsv" not in names[1:]:
            return [OPERATIONS[name] for name in names]


def _hsv(images: Tensor, added: Tensor) -> Tensor:
    """The hue is turned in radians."""
    red, green, blue = images.split(1, dim=1)
    value = images.amax(dim=1, keepdim=True)
    chroma = value - images.amin(dim=1, keepdim=True)
    sides = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, sides) / torch.where(chroma > 0, chroma, 1)
    turn, saturation, brightening = added.split(1, dim=1)
    saturation, value = saturation + chroma / (value + 1e-8), value + brightening
    sector = (sixths + turn * 3 / math.pi + upload(torch.tensor([5.0, 3, 1]).view(3, 1, 1), images.device)) % 6
    return torch.addcmul(value, value * saturation, torch.minimum(sector, 4 - sector).clamp(0, 1), value=-1)


def _warped(images: Tensor, *entries: Tensor | float) -> Tensor:
    """The six entries say where each pixel comes from, in halves of the side."""
    columns = [
        each.flatten() if isinstance(each, Tensor) else images.new_full((len(images),), each) for each in entries
    ]
    grid = affine_grid(torch.stack(columns, dim=1).view(-1, 2, 3), list(images.shape), align_corners=False)
    return grid_sample(images, grid, align_corners=False)


def _rotate(images: Tensor, share: Tensor) -> Tensor:
    cosine, sine, aspect = (math.tau * share).cos(), (math.tau * share).sin(), images.shape[2] / images.shape[3]
    return _warped(images, cosine, -sine * aspect, 0, sine / aspect, cosine, 0)


def _sharpness(images: Tensor, share: Tensor) -> Tensor:
    kernel = upload(torch.tensor([[1.0, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13, images.device)
    smoothed = images.clone()
    smoothed[..., 1:-1, 1:-1] = conv2d(images, kernel.expand(3, 1, 3, 3), groups=3)
    return smoothed + share * (images - smoothed)


def _solarize(images: Tensor, added: Tensor) -> Tensor:
    raised = (images + added).clamp(0, 1)
    return torch.where(raised < 0.5, raised, 1 - raised)


def _equalize(images: Tensor, _: Tensor) -> Tensor:
    from torchvision.transforms.v2.functional import equalize  # importing it takes seconds

    equalized: Tensor = equalize(images.detach().contiguous())
    return images + (equalized - images).detach()


def _posterize(images: Tensor, _: Tensor) -> Tensor:
    step = 2.0 ** torch.randint(9, (len(images), 1, 1, 1), device=images.device)
    return images + (((255 * images).round() / step).floor() * step / 255 - images).detach()


def _cutout(images: Tensor, colour: Tensor) -> Tensor:
    """Each square lies wholly inside the image, unless the image is smaller."""
    holes = torch.zeros(images.shape[2:], dtype=torch.bool)
    tops, lefts = (torch.randint(max(side - _HOLE_SIDE, 0) + 1, (_HOLES,)).tolist() for side in holes.shape)
    for top, left in zip(tops, lefts, strict=True):
        holes[top : top + _HOLE_SIDE, left : left + _HOLE_SIDE] = True
    return torch.where(upload(holes, images.device), colour, images)


OPERATIONS = {
    "hsv": Learnable(_hsv, 3, -1, 1, is_clamped=False),
    "rotate": Learnable(_rotate, 1, 0.01, 1),
    "translate": Learnable(lambda images, by: _warped(images, 1, 0, -by[:, 0] / 5, 0, 1, -by[:, 1] / 5), 2, -1, 1),
    "invert": Learnable(lambda images, top: top - images, 1, 0.5, 1),
    "shear": Learnable(lambda images, by: _warped(images, 1, by[:, 0], 0, by[:, 1], 1, 0), 2, -0.3, 0.3, False),
    "contrast": Learnable(lambda images, factor: images * factor, 1, 0.1, 1.9),
    "sharpness": Learnable(_sharpness, 1),
    "solarize": Learnable(_solarize, 1, -0.499, 0.499),
    "scale": Learnable(lambda images, zoom: _warped(images, 1 / zoom, 0, 0, 0, 1 / zoom, 0), 1, 0.5, 2),
    "equalize": Learnable(_equalize),
    "posterize": Learnable(_posterize, is_random=True),
    "cutout": Learnable(_cutout, 3, is_random=True),
}
