import cmath
import math
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision.ops import deform_conv2d
from torchvision.transforms import AutoAugment, AutoAugmentPolicy, v2

from sdgbench.perturbations.image import augmix, fourier, policies, randconv
from sdgbench.perturbations.image.blur import gaussian_blur
from sdgbench.perturbations.image.jigsaw import jigsaw, tile_orders
from sdgbench.perturbations.image.operations import operate


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def pictures(count, height=12, width=16):
    return torch.randint(20, 230, (count, 3, height, width), generator=seeded()) / 255


def recorded_operations(monkeypatch, module):
    turns = []
    monkeypatch.setattr(module, "operate", lambda images, chosen, **_: turns.append(chosen) or images)
    return turns


@pytest.mark.parametrize("magnitude", [6, 9, 27])
def test_rand_augment_has_torchvisions_outcomes_and_a_draw_for_each_image(magnitude):
    image = pictures(1)
    torch.manual_seed(0)
    theirs = torch.cat([v2.RandAugment(1, magnitude)(image) for _ in range(250)]).flatten(1).unique(dim=0)
    ours = policies.rand_augment(image.expand(250, -1, -1, -1), 1, magnitude, seeded()).flatten(1).unique(dim=0)
    distances = torch.cdist(ours, theirs, p=math.inf)
    assert len(ours) >= 20
    assert distances.amin(dim=0).max() < 1e-5
    assert distances.amin(dim=1).max() < 1e-5


@pytest.mark.parametrize("policy", ["imagenet", "cifar10", "svhn"])
def test_auto_augment_draws_operations_as_often_and_as_strong_as_the_policy_says(policy, monkeypatch):
    turns = recorded_operations(monkeypatch, policies)
    policies.auto_augment(torch.zeros(1, 3, 12, 16).expand(5000, -1, -1, -1), policy, seeded())
    theirs = AutoAugment(AutoAugmentPolicy(policy))
    space = theirs._augmentation_space(10, (12, 16))
    for turn, steps in zip(turns, zip(*theirs.policies, strict=True), strict=True):
        expected = Counter()
        for name, chance, level in steps:
            amount = 0 if level is None else float(space[name][0][level]) / (255 if name == "Solarize" else 1)
            expected[name, round(amount, 3)] += chance / 25
            expected["Identity", 0] += (1 - chance) / 25
        found = Counter((name, round(abs(amount), 3)) for name, amount in turn)
        assert {key: count / 5000 for key, count in found.items()} == pytest.approx(dict(+expected), abs=0.02)


def test_operations_are_not_rounded_by_autocast():
    images, chosen = pictures(2, 40, 40), [("Rotate", 17), ("ShearX", 0.2)]
    with torch.autocast("cpu", torch.bfloat16):
        cast = operate(images, chosen, bilinear=True)
    assert torch.equal(cast, operate(images, chosen, bilinear=True))


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("Posterize", lambda image: ImageOps.posterize(image, 3)),
        ("Solarize", lambda image: ImageOps.solarize(image, 256 - 69)),
        ("Rotate", lambda image: image.rotate(8, Image.BILINEAR)),
        ("ShearX", lambda image: image.transform((32, 32), Image.AFFINE, (1, 0.08, 0, 0, 1, 0), Image.BILINEAR)),
        ("TranslateY", lambda image: image.transform((32, 32), Image.AFFINE, (1, 0, 0, 0, 1, -2), Image.BILINEAR)),
    ],
)
def test_augmix_operations_at_a_level_are_pillows(name, reference):
    image = pictures(1, 32, 32)
    ours = operate(image, [augmix.operation_at(name, 2.7, 1, 32, 32)], bilinear=True)[0]
    theirs = torch.tensor(np.array(reference(v2.functional.to_pil_image(image[0])))).permute(2, 0, 1) / 255
    # The libraries blend the border with black in different ways.
    assert (ours - theirs)[:, 4:-4, 4:-4].abs().max() < 1.5 / 255


def test_augmix_chains_have_one_to_three_of_nine_operations(monkeypatch):
    turns = recorded_operations(monkeypatch, augmix)
    augmix.aug_mix(pictures(500, 2, 2), 3, 3, seeded())
    lengths = Counter(sum(name != "Identity" for name, _ in chain) for chain in zip(*turns, strict=True))
    assert lengths == pytest.approx({1: 500, 2: 500, 3: 500}, abs=60)
    assert len({name for name, _ in turns[0]} - {"Brightness", "Color", "Contrast", "Sharpness"}) == 9
    assert {amount for name, amount in turns[0] if name == "Rotate"} == set(range(-8, 9))


def test_augmix_weights_are_dirichlet_and_the_originals_share_is_uniform(monkeypatch):
    # Chain k lights channel k of a black image, so the result shows the weights.
    chains = torch.eye(3).repeat_interleave(4000, dim=0)[:, :, None, None]
    monkeypatch.setattr(augmix, "_random_chains", lambda *_: chains)
    mixed = augmix.aug_mix(torch.zeros(4000, 3, 1, 1), 3, 3, seeded()).flatten(1)
    share = mixed.sum(dim=1, keepdim=True)
    assert [share.mean().item(), share.var().item()] == pytest.approx([1 / 2, 1 / 12], rel=0.06)
    assert (mixed / share).var(dim=0).tolist() == pytest.approx([1 / 18] * 3, rel=0.1)


def test_random_filters_have_four_sizes_and_keep_the_variance():
    impulse = torch.zeros(1, 3, 9, 9)
    impulse[0, 0, 4, 4] = 1
    generator = seeded()
    responses = torch.cat([randconv.random_convolution(impulse, False, generator) for _ in range(600)])
    assert set((responses[:, 0] != 0).sum(dim=(1, 2)).tolist()) == {1, 9, 25, 49}
    assert responses.square().sum(dim=(1, 2, 3)).mean().item() == pytest.approx(1, abs=0.06)


def test_mixing_lies_between_the_image_and_its_convolution():
    images = pictures(2)
    plain, mixed = (randconv.random_convolution(images, mix, seeded(3)) - images for mix in (False, True))
    share = (mixed * plain).sum() / plain.square().sum()
    assert 0.01 < share < 0.99
    torch.testing.assert_close(mixed, share * plain)


def test_the_progressive_block_samples_at_its_offsets_and_then_sets_the_contrast():
    images = pictures(2)
    weight = torch.zeros(3, 3, 3, 3)
    weight[:, :, 1, 1] = torch.eye(3)
    offsets = torch.zeros(18, 12, 16)
    offsets[1::2] = 1
    block = randconv.ConvolutionBlock(weight, offsets, torch.full((3, 1, 1), -0.7), torch.full((3, 1, 1), 0.2))
    shifted = torch.nn.functional.pad(images[..., 1:], (0, 1))
    torch.testing.assert_close(block(images), torch.tanh(0.2 - 0.7 * torch.nn.functional.instance_norm(shifted, eps=0)))


def test_the_progressive_block_equals_torchvisions_deformable_convolution():
    images = pictures(2).double()
    block = randconv.ConvolutionBlock.draw(images, 3, seeded())
    convolved = deform_conv2d(images, block.offsets.expand(2, -1, -1, -1), block.weight, padding=1)
    standardised = torch.nn.functional.instance_norm(convolved, eps=1e-8)
    torch.testing.assert_close(block(images), torch.tanh(block.gamma * standardised + block.beta))


def test_one_block_is_repeated_up_to_the_limit():
    images, counts = pictures(1, 6, 6), set()
    for seed in range(20):
        block = randconv.ConvolutionBlock.draw(images, 0.5, seeded(seed))
        outcomes = [block(images), block(block(images)), block(block(block(images)))]
        result = randconv.progressive_convolution(images, 3, 0.5, seeded(seed))
        counts.add([torch.equal(result, outcome) for outcome in outcomes].index(True) + 1)
    assert counts == {1, 2, 3}


def test_random_fields_are_smooth_and_standardised():
    fields = randconv.gaussian_random_fields(18, 32, 31, seeded())
    torch.testing.assert_close(fields.square().mean(dim=(1, 2)), torch.ones(18))
    assert fields.mean(dim=(1, 2)).abs().max() < 1e-5
    assert fields.diff(dim=1).std() < 0.25  # 1.41 for white noise


def test_high_pass_removes_slow_waves_and_keeps_fast_ones():
    slow, fast = (torch.cos(2 * math.pi * cycles * torch.arange(100) / 100) for cycles in (2, 3))
    images = (0.5 + 0.2 * slow[:, None] + 0.3 * fast).expand(2, 3, 100, 100)
    filtered = fourier.high_pass(images, torch.tensor([3, 1]).view(2, 1, 1, 1))
    torch.testing.assert_close(filtered[0, 0], (0.3 * fast).abs().expand(100, 100))
    torch.testing.assert_close(filtered[1, 0], (0.2 * slow[:, None] + 0.3 * fast).abs())


@pytest.mark.parametrize(
    ("corruption", "change"),
    [
        (fourier.constant_amplitude, lambda z: cmath.rect(0.8, cmath.phase(z))),
        (fourier.scaled_phase, lambda z: cmath.rect(abs(z), 0.6 * cmath.phase(z))),
    ],
)
def test_spectra_are_changed_and_cast_to_eight_bits_without_clipping(corruption, change):
    images = pictures(1, 7, 9).double()
    values = 255 * np.fft.ifft2(np.vectorize(change)(np.fft.fft2(images.numpy()))).real
    assert values.min() < -1 or values.max() > 256
    ours = 255 * corruption(images, torch.tensor(4.0, dtype=torch.float64))
    assert np.array_equal(ours.round().numpy(), values.astype(int).astype(np.uint8))


def test_blur_is_torchvisions_with_a_deviation_for_each_image():
    images = pictures(2, 20, 24)
    blurred = gaussian_blur(images.contiguous(memory_format=torch.channels_last), torch.tensor([0.5, 2.0]))
    for image, ours, deviation in zip(images, blurred, (0.5, 2.0), strict=True):
        theirs = v2.functional.gaussian_blur(image, [13, 13], [deviation] * 2)
        torch.testing.assert_close(ours[:, 6:-6, 6:-6], theirs[:, 6:-6, 6:-6])


def test_tile_orders_start_with_the_identity_and_are_far_apart():
    orders = tile_orders(30).tolist()
    assert len(orders) == 31
    assert all(sorted(order) == orders[0] == list(range(9)) for order in orders)
    assert min(sum(map(int.__ne__, one, other)) for k, one in enumerate(orders) for other in orders[:k]) >= 7


def test_jigsaw_moves_whole_tiles_and_leaves_the_remainder():
    images, orders = pictures(2, 7, 11), torch.tensor([[3, 0, 1, 2, 8, 7, 6, 5, 4], [1, 2, 0, 4, 5, 3, 7, 8, 6]])

    def tile(k):
        return slice(None), slice(k // 3 * 2, k // 3 * 2 + 2), slice(k % 3 * 3, k % 3 * 3 + 3)

    expected = images.clone()
    for i, order in enumerate(orders.tolist()):
        for place, taken in enumerate(order):
            expected[i][tile(place)] = images[i][tile(taken)]
    assert torch.equal(jigsaw(images, orders, 0, seeded()), expected)


def test_tiles_turn_grey_one_by_one():
    tiles = jigsaw(pictures(400, 3, 3), torch.arange(9).expand(400, 9), 0.1, seeded())
    grey = (tiles.amax(dim=1) == tiles.amin(dim=1)).flatten(1)
    assert grey.float().mean().item() == pytest.approx(0.1, abs=0.02)
    assert not grey.all(dim=1).any()
