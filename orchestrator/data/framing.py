"""How an image of any size becomes an array of one size."""

import math
import random
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from sdgbench.orchestrator.data.images import Pixels

_CENTRE_SHARE = 224 / 256
_LARGEST_ASPECT = 4 / 3


class Framing(NamedTuple):
    """`whole` ignores the aspect ratio. `centre` and `random` are ImageNet's crops for testing and training."""

    height: int
    width: int
    crop: Literal["whole", "centre", "random"] = "whole"
    least_area: float = 1  # of a random crop
    resize: int | None = None  # the shorter side before a centre crop, if not in ImageNet's proportion
    bicubic: bool = False

    @property
    def name(self) -> str:
        """For its file in the cache."""
        return f"{self.crop}{self.resize or ''}{'-bicubic' * self.bicubic}-{self.height}x{self.width}"

    def apply(self, image: Image.Image, draw: str = "", is_mask: bool = False) -> Pixels:
        """Channels x height x width. A random crop depends on nothing but `draw` and the image's size."""
        # The mean of two classes would be a third.
        smooth = Image.Resampling.BICUBIC if self.bicubic else Image.Resampling.BILINEAR
        resampling = Image.Resampling.NEAREST if is_mask else smooth
        if self.crop == "centre":
            image = _centre(image, self.height, self.resize or round(self.height / _CENTRE_SHARE), resampling)
        elif self.crop == "random":
            image = image.crop(random_box(*image.size, self.least_area, random.Random(draw)))
        return np.atleast_3d(np.asarray(image.resize((self.width, self.height), resampling))).transpose(2, 0, 1)


def random_box(width: int, height: int, least_area: float, draws: random.Random) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, distributed as by torchvision's RandomResizedCrop."""
    for _ in range(10):
        area, aspect = width * height * draws.uniform(least_area, 1), _LARGEST_ASPECT ** draws.uniform(-1, 1)
        across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < across <= width and 0 < down <= height:
            left, top = draws.randint(0, width - across), draws.randint(0, height - down)
            break
    else:
        across, down = min(width, round(height * _LARGEST_ASPECT)), min(height, round(width * _LARGEST_ASPECT))
        left, top = (width - across) // 2, (height - down) // 2
    return left, top, left + across, top + down


def _centre(image: Image.Image, size: int, shorter: int, resampling: Image.Resampling) -> Image.Image:
    width, height = (shorter * side // min(image.size) for side in image.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    return image.resize((width, height), resampling).crop((left, top, left + size, top + size))
