"""The batched views against torchvision, image by image."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.v2 import functional as tv

from sdgbench.perturbations.image.colour import colour_jitter, random_jitter, strong_view
from sdgbench.perturbations.image.crop import draw_boxes, random_crop, random_shift, resized_crop


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@given(side=st.integers(4, 40), size=st.integers(2, 40), area=st.floats(0.1, 1), seed=st.integers(0, 99))
def test_crops_equal_torchvision(side, size, area, seed):
    images = torch.rand(3, 3, 2 * side, side, generator=seeded(seed))
    boxes = draw_boxes(3, 2 * side, side, area, seeded(seed))
    expected = [tv.resized_crop(x, *box, [size, 9]) for x, box in zip(images, boxes.int().tolist(), strict=True)]
    torch.testing.assert_close(resized_crop(images, boxes, (size, 9)), torch.stack(expected), atol=1e-4, rtol=0)


def test_boxes_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    image = torch.zeros(3, 72, 72)
    theirs = torch.tensor([RandomResizedCrop.get_params(image, [0.8, 1], [3 / 4, 4 / 3]) for _ in range(3000)])
    ours = draw_boxes(3000, 72, 72, 0.8, seeded())
    for column in range(4):
        assert ks_2samp(ours[:, column], theirs[:, column]).pvalue > 0.01


@given(seed=st.integers(0, 999))
def test_jitter_equals_torchvision(seed):
    images = torch.rand(6, 3, 5, 7, generator=seeded(seed))
    images[0] = images[0, :1]  # grey, like a sketch
    changes = torch.empty(6, 4).uniform_(-0.4, 0.4, generator=seeded(seed))
    order = torch.rand(6, 4, generator=seeded(seed + 1)).argsort(dim=1)
    adjust = [tv.adjust_brightness, tv.adjust_contrast, tv.adjust_saturation, tv.adjust_hue]
    expected = []
    for image, change, turns in zip(images, changes.tolist(), order.tolist(), strict=True):
        for number in turns:
            image = adjust[number](image, change[number] + (number < 3))
        expected.append(image)
    torch.testing.assert_close(colour_jitter(images, changes, order), torch.stack(expected), atol=1e-4, rtol=0)


def test_each_image_gets_its_own_draw():
    copies = torch.rand(1, 3, 64, 64, generator=seeded()).repeat(16, 1, 1, 1)
    assert len(random_crop(copies, (32, 32), 0.5, seeded()).unique(dim=0)) == 16
    assert len(strong_view(copies, 0.4, 0.1, True, seeded()).unique(dim=0)) == 16


@pytest.mark.parametrize(("flip", "share"), [(True, 0.5), (False, 0)])
def test_flips_follow_the_benchmark(flip, share):
    lit_on_the_left = torch.zeros(1000, 3, 4, 4)
    lit_on_the_left[..., :2] = 1
    strong = strong_view(lit_on_the_left, 0, 0, flip, seeded())
    assert (strong[:, 0, 0, 3] > 0.5).float().mean() == pytest.approx(share, rel=0.1)


def test_shifts_are_all_the_crops_of_the_padded_image():
    image = torch.rand(3, 5, 4, generator=seeded())
    crops = torch.stack([tv.crop(tv.pad(image, [2]), top, left, 5, 4) for top in range(5) for left in range(5)])
    assert torch.equal(random_shift(image.repeat(300, 1, 1, 1), 2, seeded()).unique(dim=0), crops.unique(dim=0))


def test_jitter_stays_within_its_strength():
    brightness = random_jitter(torch.full((500, 3, 1, 1), 0.5), [0.2, 0.15], seeded()) / 0.5
    assert (brightness.min(), brightness.max()) == pytest.approx((0.8, 1.2), abs=0.01)


def test_a_tenth_turn_grey_and_the_input_is_kept():
    images = torch.rand(2000, 3, 2, 2, generator=seeded())
    original = images.clone()
    view = strong_view(images, 0.4, 0.1, True, seeded(1))
    assert (view == view[:, :1]).flatten(1).all(dim=1).float().mean() == pytest.approx(0.1, abs=0.02)
    assert torch.equal(images, original)
