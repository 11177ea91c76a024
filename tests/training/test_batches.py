from dataclasses import replace

import pytest
import torch

from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.benchmarks.demo import Demo
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.training import batches
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.inputs import Framed

IMAGES = Demo().read(None, "plain").sets["val"]
CPU = Device.named("cpu")
METHOD = ERM(Setup(ConvNet(10, Demo.normalisation), torch.nn.Identity(), flip=False))


def shown(cache, framing, seed=0, **settings):
    """Each image of two epochs as bytes, with its label."""
    recipe = Recipe(
        **{"image_size": 8, "batch_size": 64, "epochs": 2, "lr": 1, "schedule": "step", "flip": False} | settings
    )
    steps = batches.training_batches(Framed(IMAGES, framing), (8, 8), recipe, seed, Cache(cache), CPU, 6, METHOD)
    return [
        ((image * 255).round().byte().numpy().tobytes(), int(label))
        for parts in steps
        for part in parts
        for image, label in zip(part.images, part.labels, strict=True)
    ]


def test_an_epoch_shows_each_image_once_with_its_label(cache):
    everything = {(IMAGES.pixels[i].transpose(2, 0, 1).tobytes(), label) for i, label in enumerate(IMAGES.labels)}
    seen = shown(cache, Framing(8, 8))
    assert len(seen) == 2 * 192  # the last, partial batch is dropped
    assert set(seen) <= everything
    assert len(set(seen[:192])) == len(set(seen[192:])) == 192
    assert seen[:192] != seen[192:]


@pytest.mark.parametrize(
    "setting", [{"flip": True}, {"padding": 1}, {"brightness": 0.2}, {"contrast": 0.2}, {"crop_area": 0.5}]
)
def test_each_setting_of_the_weak_view_changes_images_and_not_their_order(cache, setting):
    plain, changed = shown(cache, Framing(8, 8)), shown(cache, Framing(8, 8), **setting)
    assert [label for _, label in plain] == [label for _, label in changed]
    assert sum(one != other for one, other in zip(plain, changed, strict=True)) > 100


def test_crops_of_the_original_follow_the_seed_and_differ_between_epochs(cache):
    framing = Framing(8, 8, "random", 0.08)
    first = shown(cache, framing, crop_area=0.08)
    assert first == shown(cache, framing, crop_area=0.08) != shown(cache, framing, seed=1, crop_area=0.08)
    assert len(set(first)) > 350


def test_a_set_held_on_the_device_gives_the_same_batches(cache):
    order = [(torch.randperm(200)[:9].numpy(), "") for _ in range(3)]
    held, read = (
        list(batches._load(Framed(IMAGES, Framing(6, 6)), order, Cache(cache), replace(CPU, room=room)))
        for room in (1e9, 0)
    )
    torch.testing.assert_close(held, read, atol=0, rtol=0)
