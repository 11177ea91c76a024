"""PDEN's generators, from Li et al., "Progressive Domain Expansion Network for Single Domain Generalization" (CVPR
2021). Each maps images in [0, 1] to images in [0, 1] of the same size."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

_NOISE = 10
_LOCATOR_SIZE = 32


class Generated(NamedTuple):
    images: Tensor
    style: Tensor  # what the diversity loss compares


class Generator(nn.Module):
    """G(x, n), with fresh noise n for each image and call."""

    def forward(self, images: Tensor) -> Generated:
        return self.generate(images, torch.randn(len(images), _NOISE, device=images.device))

    def generate(self, images: Tensor, noise: Tensor) -> Generated:
        raise NotImplementedError

    def between(self, images: Tensor, generated: Generated, share: Tensor) -> Tensor:
        """Images that are, each by its share, the originals, and otherwise the generated ones."""
        raise NotImplementedError


class AdaINGenerator(Generator):
    """An autoencoder whose code is restyled by the noise."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = _encoder(), _decoder()
        self.style = nn.Linear(_NOISE, 2 * 32)

    def generate(self, images: Tensor, noise: Tensor) -> Generated:
        code = self.encoder(_channels_last(images)).float()
        centred = code - code.mean((2, 3), keepdim=True)
        gamma, beta = self.style(noise)[:, :, None, None].chunk(2, dim=1)
        scale = (1 + gamma) * (centred.square().mean((2, 3), keepdim=True) + 1e-5).rsqrt()
        restyled = self.decoder(centred * scale + beta).float()
        return Generated(restyled, restyled)

    def between(self, images: Tensor, generated: Generated, share: Tensor) -> Tensor:
        return generated.images.lerp(images, share.view(-1, 1, 1, 1))


class CycleGenerator(nn.Module):
    """G_cyc: the same autoencoder without the restyling."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(_encoder(), _decoder())

    def forward(self, images: Tensor) -> Tensor:
        restored: Tensor = self.layers(_channels_last(images))
        return restored.float()


class STNGenerator(Generator):
    """A spatial transformer: an affine warp chosen from the image and the noise. It starts as the identity."""

    identity: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("identity", torch.eye(2, 3), persistent=False)
        self.noise_channel = nn.Linear(_NOISE, _LOCATOR_SIZE**2)
        offset = nn.Linear(32, 6)
        nn.init.zeros_(offset.weight)
        nn.init.zeros_(offset.bias)
        self.locator = nn.Sequential(
            *(nn.Conv2d(4, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(800, 32), nn.ReLU(), offset),
        )

    def generate(self, images: Tensor, noise: Tensor) -> Generated:
        small = nn.functional.adaptive_avg_pool2d(images, _LOCATOR_SIZE)
        channel = self.noise_channel(noise).view(-1, 1, _LOCATOR_SIZE, _LOCATOR_SIZE)
        matrices = self.identity + self.locator(torch.cat([small, channel], dim=1)).float().view(-1, 2, 3)
        return Generated(_warp(images, matrices), matrices)

    def between(self, images: Tensor, generated: Generated, share: Tensor) -> Tensor:
        return _warp(images, generated.style.lerp(self.identity, share.view(-1, 1, 1)))


def _encoder() -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 32, 3, padding=1), nn.ReLU())


def _decoder() -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 3, 3, padding=1), nn.Sigmoid())


def _channels_last(images: Tensor) -> Tensor:
    """These thin convolutions are faster so on a CPU too."""
    return images.contiguous(memory_format=torch.channels_last)


def _warp(images: Tensor, matrices: Tensor) -> Tensor:
    # A grid in bf16 would be off by a tenth of a pixel.
    with torch.autocast(images.device.type, enabled=False):
        grid = nn.functional.affine_grid(matrices, list(images.shape), align_corners=False)
        return nn.functional.grid_sample(images, grid, align_corners=False)
