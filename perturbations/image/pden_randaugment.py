"""RandAugment with the 16 operations and the ranges of PDEN's code (lileicv/PDEN).

A value is low + (high - low) * magnitude / 30. So a small magnitude is not mild here: at 4, colour, contrast,
brightness and sharpness fall to 0.34, one bit is kept, and nearly every value is solarised.
"""

import torch
from torch import Generator, Tensor

from sdgbench.perturbations.image.cutout import cut_out
from sdgbench.perturbations.image.operations import IDENTITY, Operation, operate
from sdgbench.perturbations.image.policies import random_signs

_FACTORS = ("Color", "Contrast", "Brightness", "Sharpness")
_SIGNED = {"Rotate": 30, "ShearX": 0.3, "ShearY": 0.3, "TranslateX": 100, "TranslateY": 100}  # the highest values
_NAMES = ("AutoContrast", "Equalize", "Invert", "Posterize", "Solarize", "SolarizeAdd", "Cutout", *_FACTORS, *_SIGNED)
_LARGEST_SQUARE = 40
_GREY = (125 / 255, 123 / 255, 114 / 255)


def pden_rand_augment(images: Tensor, operations: int, magnitude: int, generator: Generator) -> Tensor:
    """Each image through `operations` of 16, drawn with replacement, at a `magnitude` of 30."""
    strength, device = magnitude / 30, images.device
    grey = torch.tensor(_GREY, dtype=images.dtype).to(device, non_blocking=True).view(3, 1, 1)
    for _ in range(operations):
        drawn = torch.randint(len(_NAMES), (len(images),), generator=generator)
        signs = random_signs(len(images), generator)
        chosen = [_operation(_NAMES[n], strength, sign) for n, sign in zip(drawn.tolist(), signs, strict=True)]
        images = operate(images, chosen)
        # Cutout draws a place for each image, which the other operations do not.
        cut = (drawn == _NAMES.index("Cutout")).nonzero()[:, 0].to(device, non_blocking=True)
        images[cut] = cut_out(images[cut], round(_LARGEST_SQUARE * strength), grey, generator)
    return images


def _operation(name: str, strength: float, sign: int) -> Operation:
    if name in _SIGNED:
        amount = sign * strength * _SIGNED[name]
        return name, round(amount) if name.startswith("Translate") else amount
    if name in _FACTORS:
        return name, 0.1 + 1.8 * strength - 1
    amounts = {
        "Posterize": max(int(4 * strength), 1),
        "Solarize": 256 * strength / 255,
        "SolarizeAdd": int(110 * strength) / 255,
    }
    return IDENTITY if name == "Cutout" else (name, amounts.get(name, 0))
