"""PDEN's RandAugment, beside PIL at the values that PDEN's ranges give."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from sdgbench.perturbations.image.pden_randaugment import pden_rand_augment


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def tensor(picture):
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255


def outcomes(picture, degrees, slope, shift, bits, threshold, addition, factor):
    added = Image.fromarray((np.array(picture).astype(int) + addition).clip(0, 255).astype(np.uint8))
    found = [ImageOps.autocontrast(picture), ImageOps.equalize(picture), ImageOps.invert(picture)]
    found += [ImageOps.posterize(picture, bits), ImageOps.solarize(picture, threshold), ImageOps.solarize(added, 128)]
    for kind in (ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness, ImageEnhance.Sharpness):
        found.append(kind(picture).enhance(factor))
    for sign in (1, -1):
        s, t = sign * slope, sign * shift
        found.append(picture.rotate(sign * degrees))
        for matrix in [(1, s, 0, 0, 1, 0), (1, 0, 0, s, 1, 0), (1, 0, t, 0, 1, 0), (1, 0, 0, 0, 1, t)]:
            found.append(picture.transform(picture.size, Image.Transform.AFFINE, matrix))
    return torch.stack([tensor(each) for each in found])


@pytest.mark.parametrize(
    ("magnitude", "values", "side"),
    [(4, (4, 0.04, 13.33, 1, 34.13, 14, 0.34), 5), (17, (17, 0.17, 56.67, 2, 145.07, 62, 1.12), 23)],
)
def test_the_outcomes_are_pils_sixteen_and_equally_likely(magnitude, values, side):
    pixels = np.random.default_rng(0).integers(20, 200, (64, 64, 3), dtype=np.uint8)
    picture = Image.fromarray(pixels)
    expected, image = outcomes(picture, *values), tensor(picture)
    ours = pden_rand_augment(image.expand(640, -1, -1, -1), 1, magnitude, seeded())

    grey = (ours == torch.tensor([125, 123, 114]).view(3, 1, 1) / 255).all(dim=1)
    cut = grey.flatten(1).any(dim=1) & (grey | (ours == image).all(dim=1)).flatten(1).all(dim=1)
    assert grey[cut].sum(dim=(1, 2)).max() == side**2
    distance, nearest = (torch.cdist(ours[~cut].flatten(1), expected.flatten(1), p=1) / image.numel()).min(dim=1)
    assert distance.max() < 1.5 / 255  # PIL rounds to bytes
    counts = nearest.bincount(minlength=20)
    assert counts.min() > 0
    each = [int(cut.sum()), *counts[:10].tolist(), *(counts[10:15] + counts[15:]).tolist()]
    assert each == pytest.approx([40] * 16, abs=20)


def test_three_operations_at_four_change_a_third_of_black_backgrounds():
    images = torch.zeros(1500, 3, 32, 32)
    images[:, :, 8:24, 14:18] = 1
    corners = pden_rand_augment(images, 3, 4, seeded())[:, 0, [2, 2, -3, -3], [2, -3, 2, -3]]
    # Only Invert and SolarizeAdd lift black: 1 - (14 / 16) ** 3.
    assert (corners.median(dim=1).values > 0).float().mean() == pytest.approx(0.33, abs=0.05)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 30), st.integers(1, 40), st.integers(3, 12), st.integers(3, 12))
def test_any_magnitude_gives_seeded_images_and_leaves_its_input(magnitude, count, height, width):
    images = torch.rand(count, 3, height, width, generator=seeded())
    before = images.clone()
    ours = pden_rand_augment(images, 3, magnitude, seeded())
    assert ours.shape == images.shape
    assert 0 <= ours.min() <= ours.max() <= 1
    assert torch.equal(ours, pden_rand_augment(images, 3, magnitude, seeded()))
    assert torch.equal(images, before)
