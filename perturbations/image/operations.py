"""The operations that augmentation policies choose from, by torchvision's names and with its results.

torchvision's own kernels serve where they do not wait for a card, and where a policy has few amounts.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import conv2d, grid_sample

from sdgbench.perturbations.image.upload import upload

Operation = tuple[str, float]  # a name and an amount: a slope, pixels, degrees, a change, bits or a threshold
IDENTITY: Operation = ("Identity", 0)

_WARPS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")


def operate(images: Tensor, operations: Sequence[Operation], bilinear: bool = False) -> Tensor:
    """Each image through its own operation, in few calls: all warps are one, whatever their amounts."""
    groups: dict[Operation, list[int]] = defaultdict(list)
    for index, (name, amount) in enumerate(operations):
        if (name, amount) != IDENTITY:
            groups[("Warp", 0) if name in _WARPS else (name, 0 if name == "Solarize" else amount)].append(index)
    places = upload(torch.tensor([index for each in groups.values() for index in each]).long(), images.device)
    result, kernels, start = images.clone(), _kernels(), 0
    # Autocast would round the sampling grids to bf16.
    with torch.autocast(images.device.type, enabled=False):
        for (name, amount), indices in groups.items():
            chosen, start = places[start : start + len(indices)], start + len(indices)
            group, own = images[chosen].contiguous(), [operations[index] for index in indices]
            if name == "Warp":
                result[chosen] = _warp(group, own, "bilinear" if bilinear else "nearest")
            elif name == "Solarize":
                result[chosen] = _solarize(group, [threshold for _, threshold in own])
            else:
                result[chosen] = kernels[name](group, amount)
    return result.clamp_(0, 1)


def _kernels() -> dict[str, Callable[[Tensor, float], Tensor]]:
    # Importing torchvision takes seconds, which planning should not pay.
    from torchvision.transforms.v2 import functional

    return {
        "Brightness": lambda images, change: functional.adjust_brightness(images, 1 + change),
        "Color": lambda images, change: functional.adjust_saturation(images, 1 + change),
        "Contrast": lambda images, change: functional.adjust_contrast(images, 1 + change),
        "Sharpness": _sharpen,
        "Posterize": lambda images, bits: functional.posterize(images, int(bits)),
        "SolarizeAdd": lambda images, addition: functional.solarize((images + addition).clamp(max=1), 0.5),
        "AutoContrast": lambda images, _: _autocontrast(images),
        "Equalize": lambda images, _: functional.equalize(images),
        "Invert": lambda images, _: functional.invert(images),
    }


def _warp(images: Tensor, operations: Sequence[Operation], mode: str) -> Tensor:
    count, _, height, width = images.shape
    matrices = torch.tensor([_matrix(*operation, height, width) for operation in operations], dtype=images.dtype)
    matrices = upload(matrices / torch.tensor([[width / 2], [height / 2]]), images.device)
    pixels = images.new_ones(height, width, 3)
    pixels[..., 0] = torch.arange((1 - width) / 2, width / 2, device=images.device)
    pixels[..., 1] = torch.arange((1 - height) / 2, height / 2, device=images.device)[:, None]
    grid = pixels.view(1, -1, 3).expand(count, -1, -1).bmm(matrices.mT)
    return grid_sample(images, grid.view(count, height, width, 2), mode, align_corners=False)


def _matrix(name: str, amount: float, height: int, width: int) -> list[list[float]]:
    """Where a pixel comes from, as x and y from the centre. A shear keeps the top left corner in place."""
    if name == "Rotate":
        cosine, sine = math.cos(math.radians(amount)), math.sin(math.radians(amount))
        return [[cosine, -sine, 0], [sine, cosine, 0]]
    matrices: dict[str, list[list[float]]] = {
        "ShearX": [[1, amount, amount * height / 2], [0, 1, 0]],
        "ShearY": [[1, 0, 0], [amount, 1, amount * width / 2]],
        "TranslateX": [[1, 0, -int(amount)], [0, 1, 0]],
        "TranslateY": [[1, 0, 0], [0, 1, -int(amount)]],
    }
    return matrices[name]


def _solarize(images: Tensor, thresholds: Sequence[float]) -> Tensor:
    least = upload(torch.tensor(thresholds, dtype=images.dtype), images.device)
    return torch.where(images >= least[:, None, None, None], 1 - images, images)


def _autocontrast(images: Tensor) -> Tensor:
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    is_flat = low == high
    return (images - low.masked_fill(is_flat, 0)).div_((high - low).masked_fill_(is_flat, 1))


def _sharpen(images: Tensor, change: float) -> Tensor:
    """Away from a smoothed copy. The border stays as it is."""
    channels = images.shape[1]
    kernel = upload(torch.tensor([[1, 1, 1], [1, 5, 1], [1, 1, 1]], dtype=images.dtype) / 13, images.device)
    smoothed = conv2d(images, kernel.expand(channels, 1, 3, 3), groups=channels)
    result = images.clone()
    inner = result[..., 1:-1, 1:-1]
    inner.add_(smoothed - inner, alpha=-change)
    return result
