"""In the miniature, a pixel's red tells its class, so a mask that parts from its image is seen."""

import math
from dataclasses import replace

import pytest
import torch

from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.synthia import read_sequence
from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.training import batches
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.inputs import Framed
from sdgbench.perturbations.image.masks import cropped_masks
from tests import miniature_synthia

CPU = Device.named("cpu")
SHAPE = 64, 128


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    return read_sequence(miniature_synthia.sequence(tmp_path_factory.mktemp("sequence"), 8), 8)


def shown(source, cache, **settings):
    recipe = Recipe(
        **{"image_size": 64, "batch_size": 4, "steps": 3, "lr": 1, "schedule": "step", "flip": False} | settings
    )
    method = ERM(Setup(ConvNet(14, ((0,) * 3, (1,) * 3)), torch.nn.Identity(), flip=False))
    parts = [
        part for step in batches.training_batches(source, SHAPE, recipe, 0, cache, CPU, 3, method) for part in step
    ]
    return torch.cat([part.images for part in parts]), torch.cat([part.labels for part in parts])


def agreement(images, masks):
    """That of the worst image. Only resampled edges of blocks may differ."""
    assert (masks.dtype, masks.shape) == (torch.int64, images[:, 0].shape)
    return ((images[:, 0] * 255 / 16).round().clamp(max=13) == masks).float().mean((1, 2)).min()


@pytest.mark.parametrize(
    ("settings", "framing", "least"),
    [
        ({"flip": True}, Framing(*SHAPE), 1),
        ({"padding": 9, "flip": True, "accumulate": 2}, Framing(*SHAPE), 1),
        ({"crop_area": 0.3, "padding": 9, "flip": True}, Framing(72, 144), 0.8),
        ({"crop_area": 0.3}, Framing(*SHAPE, "random", 0.3), 0.8),
    ],
)
def test_masks_move_with_their_images(frames, cache, settings, framing, least):
    images, masks = shown(Framed(frames, framing), Cache(cache), **settings)
    assert agreement(images, masks) >= least
    assert agreement(images, shown(Framed(frames, Framing(*SHAPE)), Cache(cache))[1]) < 0.5


def test_colour_changes_leave_masks_alone(frames, cache):
    plain, jittered = (shown(Framed(frames, Framing(*SHAPE)), Cache(cache), flip=True, contrast=c) for c in (0, 0.5))
    assert torch.equal(plain[1], jittered[1])
    assert not torch.equal(plain[0], jittered[0])


def test_the_cache_the_stream_and_the_device_give_the_same_masks(frames, cache):
    order = [(torch.randperm(8)[:3].numpy(), "") for _ in range(4)]
    cached, *others = (
        list(batches._load(Framed(frames, Framing(20, 30)), order, Cache(cache, limit), replace(CPU, room=room)))
        for limit, room in [(math.inf, 0), (0, 0), (8 * 20 * 30, 0), (math.inf, math.inf)]
    )
    torch.testing.assert_close(others, [cached] * 3, atol=0, rtol=0)


def test_plain_images_come_with_masks_of_their_size(frames, cache):
    plain = batches.PlainImages(Framed(frames, Framing(72, 144)), SHAPE, Cache(cache), CPU)
    images, masks = plain.load(torch.tensor([5, 0, 5]))
    assert masks.shape == (3, *SHAPE)
    assert agreement(images, masks) > 0.8


@pytest.mark.parametrize("shape", [(3, 5), (16, 16)])
def test_a_crop_takes_the_class_under_each_pixel_centre(shape):
    masks, boxes = torch.randint(14, (2, 12, 20)), [[1, 4, 7, 13], [3, 0, 9, 11]]
    for mask, (top, left, height, width), cropped in zip(
        masks, boxes, cropped_masks(masks, torch.tensor(boxes), shape), strict=True
    ):
        box = mask[None, None, top : top + height, left : left + width].float()
        assert torch.equal(cropped, torch.nn.functional.interpolate(box, shape, mode="nearest-exact")[0, 0].long())
