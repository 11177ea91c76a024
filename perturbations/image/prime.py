"""PRIME's three primitives, and their mixture."""

import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn.functional import conv2d, grid_sample

from sdgbench.perturbations.image.upload import upload

_CHAINS = _LONGEST = 3


class Strengths(NamedTuple):
    warp_frequencies: int
    colour_frequencies: int
    colour_variance: float
    band: int | None  # the most frequencies of one colour map


STRENGTHS = {"cifar": Strengths(100, 100, 0.01, None), "imagenet": Strengths(500, 500, 0.05, 20)}


def prime(images: Tensor, strengths: Strengths, generator: Generator) -> Tensor:
    chains = images.repeat(_CHAINS, 1, 1, 1)
    lengths = torch.randint(1, _LONGEST + 1, (len(chains),), generator=generator)
    with torch.autocast(images.device.type, enabled=False):
        for link in range(_LONGEST):
            drawn = torch.randint(len(_PRIMITIVES), (len(chains),), generator=generator)
            for number, primitive in enumerate(_PRIMITIVES):
                if len(rows := ((drawn == number) & (lengths > link)).nonzero()[:, 0]):
                    rows = upload(rows, images.device)
                    chains[rows] = primitive(chains[rows].contiguous(), strengths, generator)
    # Exponential draws, divided by their sum, are Dirichlet(1, 1, 1).
    weights = torch.empty(_CHAINS, len(images), 1, 1, 1).exponential_(generator=generator)
    mixture = (upload(weights / weights.sum(dim=0), images.device) * chains.unflatten(0, (_CHAINS, -1))).sum(dim=0)
    return images.lerp(mixture, upload(torch.rand(len(images), 1, 1, 1, generator=generator), images.device))


def random_filter(images: Tensor, strengths: Strengths, generator: Generator) -> Tensor:
    """Its 1 is in the centre. The authors' code has it in a corner, which shifts the image by a pixel."""
    kernels = 4 * _uniform(generator) * torch.randn(len(images), 1, 3, 3, generator=generator)
    kernels[:, :, 1, 1] += 1
    filtered = conv2d(images.transpose(0, 1), upload(kernels, images.device), padding=1, groups=len(images))
    return filtered.transpose(0, 1).clamp(0, 1)


def random_colour_map(images: Tensor, strengths: Strengths, generator: Generator) -> Tensor:
    highest, variance = (
        _whole(1, strengths.colour_frequencies, generator),
        strengths.colour_variance * _uniform(generator),
    )
    lowest = _whole(1, highest, generator) if strengths.band else 1
    frequencies = range(lowest, highest + 1)[: strengths.band]
    amplitudes = math.sqrt(variance) * torch.randn(len(frequencies), len(images), 3, 1, 1, generator=generator)
    mapped = images.clone()
    for frequency, amplitude in zip(frequencies, upload(amplitudes, images.device), strict=True):
        mapped.addcmul_(amplitude, (math.pi * frequency * images).sin_())
    return mapped.clamp_(0, 1)


def random_warp(images: Tensor, strengths: Strengths, generator: Generator) -> Tensor:
    """One smooth field moves all the images."""
    height, width = images.shape[2:]
    cut = math.floor(2 + _arcsine(generator) * (_whole(3, strengths.warp_frequencies, generator) - 1))
    least = 1 / (math.pi * height * width * math.log(cut))
    variance = least + _arcsine(generator) * max(4 / (math.pi**3 * cut**2 * math.log(cut)) - least, 0)
    numbers = torch.arange(1.0, cut + 1)
    radii = torch.hypot(numbers[:, None], numbers)
    amplitudes = torch.randn(2, cut, cut, generator=generator) * (radii < cut + 0.5) / radii
    down, across = (torch.linspace(0, 1, side) for side in (height, width))
    fields = (math.pi * down[:, None] * numbers).sin() @ amplitudes @ (math.pi * numbers[:, None] * across).sin()
    # A field times the side is in pixels, and the grid spans 2 from the first pixel to the last.
    spans = torch.tensor([2 * width / (width - 1), 2 * height / (height - 1)])
    places = torch.stack(torch.meshgrid(2 * across - 1, 2 * down - 1, indexing="xy"), dim=2)
    grid = upload(places - math.sqrt(variance) * spans * fields.permute(1, 2, 0), images.device)
    return grid_sample(images, grid.expand(len(images), -1, -1, -1), padding_mode="border", align_corners=True)


_PRIMITIVES = random_filter, random_colour_map, random_warp


def _uniform(generator: Generator) -> float:
    return torch.rand((), generator=generator).item()


def _arcsine(generator: Generator) -> float:
    """Beta(0.5, 0.5)."""
    return math.sin(math.pi / 2 * _uniform(generator)) ** 2


def _whole(least: int, most: int, generator: Generator) -> int:
    return int(torch.randint(least, most + 1, (), generator=generator))
