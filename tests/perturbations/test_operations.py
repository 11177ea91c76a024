"""A batch in which each image has its own operation, against torchvision on one image at a time."""

import math

import pytest
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

from sdgbench.perturbations.image.operations import IDENTITY, operate


def torchvisions(image, name, amount, mode):
    def warped(shift=(0, 0), slopes=(0, 0)):
        shear = [math.degrees(math.atan(slope)) for slope in slopes]
        return functional.affine(image, 0.0, [int(side) for side in shift], 1.0, shear, mode, center=[0, 0])

    return {
        "ShearX": lambda: warped(slopes=(amount, 0)),
        "ShearY": lambda: warped(slopes=(0, amount)),
        "TranslateX": lambda: warped(shift=(amount, 0)),
        "TranslateY": lambda: warped(shift=(0, amount)),
        "Rotate": lambda: functional.rotate(image, amount, mode),
        "Solarize": lambda: functional.solarize(image, amount) if amount <= 1 else image,
        "Sharpness": lambda: functional.adjust_sharpness(image, 1 + amount),
        "AutoContrast": lambda: functional.autocontrast(image),
        "Identity": lambda: image,
    }[name]()


@pytest.mark.parametrize("mode", [InterpolationMode.NEAREST, InterpolationMode.BILINEAR])
@pytest.mark.parametrize("shape", [(32, 32), (21, 40)])
def test_each_image_gets_what_torchvision_gives_it(shape, mode):
    # Slopes such as 0.2 put some pixels exactly between two others, where any other rounding would show.
    largest = {"ShearX": 0.3, "ShearY": 0.3, "TranslateX": 14.5, "TranslateY": 14.5, "Rotate": 30, "Sharpness": 0.9}
    operations = [(name, level / 9 * most) for level in range(-9, 10) for name, most in largest.items()]
    operations += [("Solarize", level / 255) for level in (0, 100, 255, 256)] + [IDENTITY] + [("AutoContrast", 0)] * 2
    images = torch.randint(256, (len(operations), 3, *shape), generator=torch.Generator().manual_seed(0)) / 255
    images[-2:] = images[-2:] / 2 + 0.1
    images[-1, 0] = 0.3
    expected = [torchvisions(image, *operation, mode) for image, operation in zip(images, operations, strict=True)]
    found = operate(images, operations, bilinear=mode == InterpolationMode.BILINEAR)
    torch.testing.assert_close(found, torch.stack(expected), atol=1e-5, rtol=0)
