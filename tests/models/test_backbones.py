import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from sdgbench import models
from sdgbench.models.backbone import IMAGENET
from sdgbench.orchestrator.registry.catalog import BACKBONES
from sdgbench.orchestrator.registry.settings import declared
from tests.support import narrow_vit, with_large_ones_slow


# timm has no positions until a model is named: see test_timm.py.
@pytest.fixture(
    scope="module", params=with_large_ones_slow(name for name, cls in BACKBONES.classes.items() if cls.strides)
)
def model(request):
    with narrow_vit():
        return built(BACKBONES[request.param])


def built(part):
    torch.manual_seed(0)
    return part(7, IMAGENET, **({"weights": None} if "weights" in declared(part) else {})).eval().requires_grad_(False)


def map_at(model, features):
    """What a perturbation is given."""
    seen = []
    model.restyle(features, lambda maps: seen.append(maps) or maps)
    (maps,) = seen
    return maps


@pytest.mark.parametrize("size", [(32, 32), (45, 27), (33, 64)], ids=str)
def test_a_cut_at_any_position_gives_the_declared_map_and_the_same_logits(model, size):
    images = torch.rand(2, 3, *size)
    logits = model(images)
    assert logits.shape == ((2, 7, *size) if model.segments else (2, 7))
    assert list(model.stages()) == list(model.strides)
    for position in model.strides:
        features = model.before(images, position)
        maps = map_at(model, features)
        assert (len(maps), *maps.shape[2:]) == (2, *(type(model).map_size(position, side) for side in size))
        after = model.after(model.restyle(features, lambda maps: maps), position)
        # A segmenter's features do not tell an odd image's size, so its logits may have a margin.
        assert torch.equal(after[tuple(map(slice, logits.shape))], logits)


def test_a_perturbation_at_any_position_changes_the_logits_and_spares_the_shared_features(model):
    images = torch.rand(1, 3, 32, 32)
    logits = model(images)
    for position in model.strides:
        features = model.before(images, position)
        original = features.clone()
        restyled = model.restyle(features, lambda maps: maps + torch.randn_like(maps))
        assert not torch.allclose(model.after(restyled, position), logits, atol=1e-5), position
        assert torch.equal(features, original), position


def test_features_can_be_split_and_joined_along_the_batch(model):
    images, position = torch.rand(2, 3, 64, 32), model.default_position
    first, second = model.before(images, position).chunk(2)
    model.before(torch.rand(1, 3, 32, 64), position)  # the features must not rely on the latest images' shape
    joined = model.restyle(torch.cat([second, first, second]), lambda maps: maps)
    torch.testing.assert_close(model.after(joined, position), model(images)[[1, 0, 1]], rtol=1e-4, atol=1e-4)


def test_the_classifier_reads_the_embedding(model):
    images = torch.rand(2, 3, 48, 32)
    embedding = model.embed(images)
    assert isinstance(model.classifier, torch.nn.Linear)
    assert embedding.shape == (2, model.embedding_size)
    assert model.segments or torch.equal(model.classifier(embedding), model(images))


def test_every_weight_is_stored_and_trained(model):
    assert list(model.state_dict()) == [f"net.{key}" for key in model.net.state_dict()]
    weights = {name: value.detach().requires_grad_() for name, value in model.named_parameters()}
    logits = torch.func.functional_call(model, weights, torch.rand(2, 3, 32, 32))
    logits.square().sum().backward()
    assert [name for name, value in weights.items() if value.grad is None] == []


def test_the_declared_cost_is_the_counted_one(model):
    if model.name == "vit":  # at its full width, without the time that drawing its weights takes
        with torch.device("meta"):
            model = built(type(model)).to_empty(device="cpu")
    side = {"vit": 224, "digitnet": 32}.get(model.name, 64)
    # The counter does not see inside fused attention on a CPU.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(torch.rand(1, 3, side, side))
    assert model.macs_per_pixel == pytest.approx(counter.get_total_flops() / 2 / side**2, rel=0.01)


@pytest.mark.slow
def test_importing_the_backbones_leaves_the_slow_libraries_for_later():
    modules = sorted({part.__module__ for part in BACKBONES.classes.values()})
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    root = Path(models.__file__).parents[1]
    loaded = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True, check=True).stdout
    assert {"timm", "torchvision", "huggingface_hub"} & set(loaded.split()) == set()


@pytest.fixture
def attachable(model):
    """A model of its own, which shares the weights."""
    return copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})


class Ramp(torch.nn.Module):
    def forward(self, maps):
        return maps + torch.arange(maps.shape[2])[:, None] * torch.linspace(-1, 1, maps.shape[1])[:, None, None]


def test_an_attached_module_acts_once_at_its_position_wherever_the_model_is_cut(model, attachable):
    images, (first, second, *_) = torch.rand(1, 3, 64, 32), model.strides
    stored = list(attachable.net.state_dict())
    expected = model.after(model.restyle(model.before(images, first), Ramp()), first)
    attachable.attach(first, Ramp())
    torch.testing.assert_close(attachable(images), expected)

    expected = model.after(model.restyle(attachable.before(images, second), Ramp()), second)
    attachable.attach(second, Ramp())
    for cut in (first, second):
        torch.testing.assert_close(attachable.after(attachable.before(images, cut), cut), expected)
    assert not torch.allclose(model(images), expected)
    assert list(attachable.net.state_dict()) == stored
    assert not any(module.training for module in attachable.attached)


def test_the_main_convolutions_and_residual_blocks_are_as_many_as_the_architecture_has(model):
    # OSNet: two lone convolutions, two transitions, and in each of six blocks two more and ten light ones.
    counts = {"resnet18": (17, 8), "resnet50": (49, 16), "fcn": (49, 16), "wideresnet": (13, 6), "osnet": (76, 6)}
    assert ("residual blocks" in model.traits) == (model.name in counts)
    if model.name in counts:
        convolutions, blocks = model.convolutions(), model.residual_blocks()
        assert (len(set(convolutions)), len(set(blocks))) == counts[model.name]
        assert all(isinstance(layer, torch.nn.Conv2d) for layer in convolutions)
        shortcuts = {layer for name, layer in model.named_modules() if "downsample" in name or "shortcut" in name}
        assert not shortcuts & set(convolutions)
