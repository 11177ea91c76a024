"""Random convolutions, which keep shapes and replace local texture. A batch shares one draw, as in the papers."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Generator, Tensor

from sdgbench.perturbations.image.upload import upload

_SIZES = (1, 3, 5, 7)
_CONTRAST = 0.5  # the deviation of Pro-RandConv's gamma and beta
_SPECTRAL_EXPONENT = 10


def random_convolution(images: Tensor, mix: bool, generator: Generator) -> Tensor:
    """Normalised images through one random filter. With `mix`, a uniform share of the original is blended back in."""
    size = _SIZES[int(torch.randint(len(_SIZES), (), generator=generator))]
    weight = _random_filter(images.shape[1], size, generator).to(images.device, images.dtype, non_blocking=True)
    with torch.autocast(images.device.type, enabled=False):
        convolved = torch.nn.functional.conv2d(images, weight, padding=size // 2)
    return images.lerp(convolved, float(torch.rand((), generator=generator))) if mix else convolved


def progressive_convolution(images: Tensor, repeats: int, offset: float, generator: Generator) -> Tensor:
    """Images in [-1, 1] through one random block, between 1 and `repeats` times."""
    block = ConvolutionBlock.draw(images, offset, generator)
    for _ in range(1 + int(torch.randint(repeats, (), generator=generator))):
        images = block(images)
    return images


@dataclass(frozen=True)
class ConvolutionBlock:
    """Pro-RandConv's block: a deformable 3 x 3 convolution, standardisation, a random contrast and tanh."""

    weight: Tensor  # C x C x 3 x 3
    offsets: Tensor  # 18 x H x W: how far each of the nine taps moves, down and to the right, in pixels
    gamma: Tensor  # C x 1 x 1
    beta: Tensor

    @classmethod
    def draw(cls, images: Tensor, offset: float, generator: Generator) -> Self:
        """The deviation of the offsets is uniform up to `offset`."""
        _, channels, height, width = images.shape
        smoothing, deformation = torch.rand(2, generator=generator)
        squares = torch.tensor([1.0, 0.0, 1.0])
        window = torch.exp(-(squares[:, None] + squares) / (2 * smoothing.clamp(min=1e-3) ** 2))
        weight = _random_filter(channels, 3, generator) * window
        offsets = offset * deformation * gaussian_random_fields(18, height, width, generator)
        gamma, beta = _CONTRAST * torch.randn(2, channels, 1, 1, generator=generator)
        parts = weight, offsets, gamma, beta
        return cls(*(upload(part.to(images.dtype), images.device) for part in parts))

    def __call__(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            convolved = self._sampled(images) if images.is_cpu else self._deformed(images)
        centred = convolved - convolved.mean((2, 3), keepdim=True)
        variance = centred.square().mean((2, 3), keepdim=True)
        return (centred * (self.gamma / (variance + 1e-8).sqrt())).add_(self.beta).tanh_()

    def _deformed(self, images: Tensor) -> Tensor:
        from torchvision.ops import deform_conv2d

        offsets = self.offsets.expand(len(images), -1, -1, -1)
        convolved: Tensor = deform_conv2d(images.contiguous(), offsets, self.weight, padding=(1, 1))
        return convolved

    def _sampled(self, images: Tensor) -> Tensor:
        """The same, and several times as fast on a CPU, since it locates each tap once for the whole batch."""
        height, width = images.shape[2:]
        planes, convolved = images.flatten(0, 1)[None], images.new_zeros(images.shape).flatten(2)
        for tap, (down, right) in enumerate(self.offsets.unflatten(0, (9, 2))):
            row, column = divmod(tap, 3)
            y, x = down + torch.arange(height)[:, None] + row - 1, right + torch.arange(width) + column - 1
            grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], dim=2)
            sampled = torch.nn.functional.grid_sample(planes, grid[None], align_corners=False)
            convolved.baddbmm_(self.weight[:, :, row, column].expand(len(images), -1, -1), sampled.view_as(convolved))
        return convolved.view(images.shape)


def gaussian_random_fields(count: int, height: int, width: int, generator: Generator) -> Tensor:
    """Smooth fields of mean 0 and deviation 1, whose power falls with the tenth power of the frequency."""
    frequency = torch.hypot(torch.fft.fftfreq(height)[:, None], torch.fft.rfftfreq(width)) * max(height, width)
    amplitude = torch.where(frequency > 0, frequency ** (-_SPECTRAL_EXPONENT / 2), 0)
    noise = torch.randn(count, height, width, generator=generator)
    fields: Tensor = torch.fft.irfft2(torch.fft.rfft2(noise) * amplitude, s=(height, width))
    return fields / fields.std(dim=(1, 2), correction=0, keepdim=True)


def _random_filter(channels: int, size: int, generator: Generator) -> Tensor:
    return torch.randn(channels, channels, size, size, generator=generator) / math.sqrt(channels * size**2)
