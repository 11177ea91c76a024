"""The operations that augmentation policies choose from, by torchvision's names and with its kernels."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Operation = tuple[str, float]  # a name and an amount: a slope, pixels, degrees, a change, bits or a threshold
IDENTITY: Operation = ("Identity", 0)


def operate(images: Tensor, operations: Sequence[Operation], bilinear: bool = False) -> Tensor:
    """Each image through its own operation. Those that drew the same one go through it together."""
    groups: dict[Operation, list[int]] = defaultdict(list)
    for index, operation in enumerate(operations):
        if operation != IDENTITY:
            groups[operation].append(index)
    kernels = _kernels(bilinear)
    result = images.clone()
    # Autocast would round the sampling grids to bf16.
    with torch.autocast(images.device.type, enabled=False):
        for (name, amount), indices in groups.items():
            chosen = torch.tensor(indices).to(images.device, non_blocking=True)
            result[chosen] = kernels[name](images[chosen].contiguous(), amount)
    return result.clamp_(0, 1)


def _kernels(bilinear: bool) -> dict[str, Callable[[Tensor, float], Tensor]]:
    # Importing torchvision takes seconds, which planning should not pay.
    from torchvision.transforms import InterpolationMode
    from torchvision.transforms.v2 import functional

    mode = InterpolationMode.BILINEAR if bilinear else InterpolationMode.NEAREST

    def warp(images: Tensor, shift: Sequence[float] = (0, 0), slopes: Sequence[float] = (0, 0)) -> Tensor:
        shear = [math.degrees(math.atan(slope)) for slope in slopes]
        warped: Tensor = functional.affine(images, 0.0, [int(side) for side in shift], 1.0, shear, mode, center=[0, 0])
        return warped

    return {
        "ShearX": lambda images, slope: warp(images, slopes=(slope, 0)),
        "ShearY": lambda images, slope: warp(images, slopes=(0, slope)),
        "TranslateX": lambda images, pixels: warp(images, shift=(pixels, 0)),
        "TranslateY": lambda images, pixels: warp(images, shift=(0, pixels)),
        "Rotate": lambda images, degrees: functional.rotate(images, degrees, mode),
        "Brightness": lambda images, change: functional.adjust_brightness(images, 1 + change),
        "Color": lambda images, change: functional.adjust_saturation(images, 1 + change),
        "Contrast": lambda images, change: functional.adjust_contrast(images, 1 + change),
        "Sharpness": lambda images, change: functional.adjust_sharpness(images, 1 + change),
        "Posterize": lambda images, bits: functional.posterize(images, int(bits)),
        # torchvision refuses a threshold above white, which inverts nothing.
        "Solarize": lambda images, threshold: functional.solarize(images, threshold) if threshold <= 1 else images,
        "SolarizeAdd": lambda images, addition: functional.solarize((images + addition).clamp(max=1), 0.5),
        "AutoContrast": lambda images, _: functional.autocontrast(images),
        "Equalize": lambda images, _: functional.equalize(images),
        "Invert": lambda images, _: functional.invert(images),
    }
