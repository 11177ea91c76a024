"""Preparing any image as a run's test images were prepared."""

from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor

from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageFiles, as_rgb
from sdgbench.orchestrator.data.own_images import as_shown, own_images


@dataclass(frozen=True)
class Transform:
    """From a PIL image to a tensor of 3 x height x width in [0, 1]."""

    framing: Framing
    as_shown: bool  # upright and over white, as a user's own images are read

    def __call__(self, image: Image.Image) -> Tensor:
        rgb = as_shown(image.copy(), 16) if self.as_shown else as_rgb(image)
        return torch.tensor(self.framing.apply(rgb)).float().div_(255)

    def reading(self, files: ImageFiles) -> ImageFiles:
        return own_images(files) if self.as_shown else files
