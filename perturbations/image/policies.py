"""RandAugment and AutoAugment, with torchvision's ranges and policies but a draw for each image."""

from typing import Literal

import torch
from torch import Generator, Tensor

from sdgbench.perturbations.image.operations import IDENTITY, Operation, operate

Policy = Literal["imagenet", "cifar10", "svhn"]

_RAND_AUGMENT = (
    *("Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Brightness", "Color", "Contrast"),
    *("Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize"),
)


def rand_augment(images: Tensor, operations: int, magnitude: int, generator: Generator) -> Tensor:
    """Each image through `operations` of 14, drawn with replacement, at a `magnitude` of 30."""
    for _ in range(operations):
        drawn = torch.randint(len(_RAND_AUGMENT), (len(images),), generator=generator).tolist()
        chosen = [
            _operation(_RAND_AUGMENT[number], magnitude / 30, sign, images)
            for number, sign in zip(drawn, random_signs(len(images), generator), strict=True)
        ]
        images = operate(images, chosen)
    return images


def auto_augment(images: Tensor, policy: Policy, generator: Generator) -> Tensor:
    """Each image through one of the policy's 25 pairs of operations, of which each has a chance and a level of 9."""
    from torchvision.transforms import AutoAugment, AutoAugmentPolicy

    pairs = AutoAugment(AutoAugmentPolicy(policy)).policies
    drawn = [pairs[number] for number in torch.randint(len(pairs), (len(images),), generator=generator).tolist()]
    for turn in zip(*drawn, strict=True):
        coins = torch.rand(len(images), generator=generator).tolist()
        chosen = [
            _operation(name, (level or 0) / 9, sign, images) if coin < chance else IDENTITY
            for (name, chance, level), coin, sign in zip(turn, coins, random_signs(len(images), generator), strict=True)
        ]
        images = operate(images, chosen)
    return images


def trivial_augment(images: Tensor, generator: Generator) -> Tensor:
    """Each image through one of RandAugment's operations, at one of 31 strengths of its wider range."""
    drawn = torch.randint(len(_RAND_AUGMENT), (len(images),), generator=generator).tolist()
    levels = torch.randint(31, (len(images),), generator=generator).tolist()
    chosen = zip(drawn, levels, random_signs(len(images), generator), strict=True)
    return operate(images, [wide_operation(_RAND_AUGMENT[number], level / 30, sign) for number, level, sign in chosen])


def wide_operation(name: str, strength: float, sign: int) -> Operation:
    if name == "Posterize":
        return name, 8 - round(6 * strength)
    if name == "Solarize":
        return name, 1 - strength
    if name in ("Identity", "AutoContrast", "Equalize"):
        return name, 0
    return name, sign * strength * {"TranslateX": 32, "TranslateY": 32, "Rotate": 135}.get(name, 0.99)


def random_signs(count: int, generator: Generator) -> list[int]:
    return (2 * torch.randint(2, (count,), generator=generator) - 1).tolist()


def _operation(name: str, strength: float, sign: int, images: Tensor) -> Operation:
    """`strength` is a share of the operation's range."""
    height, width = images.shape[2:]
    if name == "Posterize":
        return name, round(8 - 4 * strength)
    if name == "Solarize":
        return name, 1 - strength
    largest = {"ShearX": 0.3, "ShearY": 0.3, "TranslateX": 150 / 331 * width, "TranslateY": 150 / 331 * height}
    largest |= {"Rotate": 30, "Brightness": 0.9, "Color": 0.9, "Contrast": 0.9, "Sharpness": 0.9}
    return name, sign * strength * largest.get(name, 0)
