"""AugMix's view, with the ranges of its authors' code. torchvision's AugMix has other ranges and discrete levels."""

import torch
from torch import Generator, Tensor

from sdgbench.perturbations.image.operations import IDENTITY, Operation, operate
from sdgbench.perturbations.image.policies import random_signs

# None of them overlaps with the corruptions of ImageNet-C, as changes of colour, contrast and sharpness would.
_NAMES = ("AutoContrast", "Equalize", "Posterize", "Rotate", "Solarize", "ShearX", "ShearY", "TranslateX", "TranslateY")
_LONGEST_CHAIN = 3


def aug_mix(images: Tensor, chains: int, level: float, generator: Generator) -> Tensor:
    """Each image blended with a Dirichlet mixture of its own chains of operations, at levels up to `level` of 10."""
    count = len(images)
    chained = _random_chains(images.repeat(chains, 1, 1, 1), level, generator).unflatten(0, (chains, count))
    weights = torch.empty(chains, count, 1, 1, 1).exponential_(generator=generator)
    weights = (weights / weights.sum(dim=0)).to(images.device, images.dtype, non_blocking=True)
    share = torch.rand(count, 1, 1, 1, generator=generator).to(images.device, images.dtype, non_blocking=True)
    return images.lerp((weights * chained).sum(dim=0), share).clamp_(0, 1)


def operation_at(name: str, level: float, sign: int, height: int, width: int) -> Operation:
    amounts = {
        "Posterize": 4 - int(0.4 * level),
        "Solarize": (256 - int(25.6 * level)) / 255,
        "Rotate": sign * int(3 * level),
        # Rounded, so that images share calls.
        "ShearX": sign * round(0.03 * level, 2),
        "ShearY": sign * round(0.03 * level, 2),
        "TranslateX": sign * int(level * width / 30),
        "TranslateY": sign * int(level * height / 30),
    }
    return name, amounts.get(name, 0)


def _random_chains(images: Tensor, level: float, generator: Generator) -> Tensor:
    count, _, height, width = images.shape
    lengths = torch.randint(1, _LONGEST_CHAIN + 1, (count,), generator=generator).tolist()
    for turn in range(_LONGEST_CHAIN):
        numbers = torch.randint(len(_NAMES), (count,), generator=generator).tolist()
        levels = torch.empty(count).uniform_(0.1, level, generator=generator).tolist()
        draws = zip(lengths, numbers, levels, random_signs(count, generator), strict=True)
        chosen = [
            operation_at(_NAMES[number], drawn, sign, height, width) if turn < length else IDENTITY
            for length, number, drawn, sign in draws
        ]
        images = operate(images, chosen, bilinear=True)
    return images
