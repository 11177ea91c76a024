"""MixStyle, EFDMix, DSU, ASA, pAdaIN and CrossNorm as methods."""

import pytest
import torch

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.convnet import ConvNet
from sdgbench.models.resnet import ResNet18
from sdgbench.models.wideresnet import WideResNet
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import METHODS
from sdgbench.perturbations.feature.advstyle import AdvStyle
from sdgbench.perturbations.feature.crossnorm import CrossNorm, random_box
from sdgbench.perturbations.feature.dsu import DSU
from sdgbench.perturbations.feature.efdmix import EFDMix
from sdgbench.perturbations.feature.mixstyle import MixStyle
from sdgbench.perturbations.feature.padain import PermutedAdaIN
from sdgbench.perturbations.feature.sometimes import Sometimes

RESNET = ["conv1", "maxpool", "layer1", "layer2", "layer3", "layer4"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def built(name, model, **settings):
    return METHODS[name](Setup(model, torch.nn.Identity(), flip=True, image_shape=(8, 8)), **settings)


def batch(seed=0):
    return Batch(torch.rand(4, 3, 8, 8), torch.tensor([0, 1, 2, 1]), torch.Generator().manual_seed(seed))


def style(x, eps=1e-5):
    return x.mean((2, 3), keepdim=True), (x.var((2, 3), keepdim=True) + eps).sqrt()


@pytest.fixture
def planned(sweep_file):
    def method(name, *lines, benchmark="pacs"):
        sweep = sweep_file("\n".join([f"benchmark: {benchmark}", f"method: {name}", *lines]))
        return make_plan([sweep], seeds=1).runs[0].spec.method

    return method


@pytest.mark.parametrize(
    ("name", "benchmark", "backbone", "positions"),
    [
        ("mixstyle", "pacs", "resnet50", ["layer1", "layer2", "layer3"]),
        ("efdmix", "pacs", "resnet50", ["layer1", "layer2", "layer3"]),
        ("mixstyle", "reid", "osnet", ["conv2", "conv3"]),
        ("efdmix", "reid", "osnet", ["conv2", "conv3"]),
        ("mixstyle", "pacs", "vit", ["block3", "block6", "block9"]),
        ("mixstyle", "digits", "digitnet", ["conv1"]),
        ("dsu", "pacs", "resnet18", RESNET),
        ("asa", "pacs", "resnet50", RESNET),
        ("xded", "pacs", "resnet18", ["layer1", "layer2"]),
    ],
)
def test_planning_fills_in_the_positions(planned, name, benchmark, backbone, positions):
    assert planned(name, f"backbone: {backbone}", benchmark=benchmark).settings["positions"] == positions


def test_settings_that_train_alike_are_one_run(planned):
    assert planned("mixstyle", "positions: Layer3+layer1+layer2+layer1") == planned("mixstyle")
    assert planned("mixstyle", "chance: 0") == planned("erm")


def test_a_position_of_another_backbone_is_refused(planned):
    with pytest.raises(InputError, match="unknown position of resnet18 'conv3'"):
        planned("dsu", "positions: [layer1, conv3]")


@pytest.mark.parametrize(("name", "part"), [("mixstyle", MixStyle), ("efdmix", EFDMix), ("dsu", DSU)])
def test_the_method_is_its_perturbation_by_chance_at_each_position(name, part):
    model, given = ConvNet(3, IMAGENET), batch()
    torch.manual_seed(1)
    x = (given.images - model.mean) / model.std
    for position in model.strides:
        x = model.net[position](x)
        if position != "layer2" and torch.rand(()) < 0.9:
            x = part()(x)
    expected = torch.nn.functional.cross_entropy(model.classifier(x.mean((2, 3))), given.labels)
    plain = torch.nn.functional.cross_entropy(model(given.images), given.labels)

    method = built(name, model, chance=0.9, positions=("layer1", "layer3"))
    torch.manual_seed(1)
    torch.testing.assert_close(method.losses(given)["total"], expected)
    assert not torch.allclose(expected, plain)


def test_the_chance_is_drawn_at_each_call_and_only_in_training():
    module, x = Sometimes(torch.nn.ReLU(), 0.25), torch.tensor(-1.0)
    assert sum(module(x) == 0 for _ in range(1000)) == pytest.approx(250, abs=45)
    assert all(module.eval()(x) == -1 for _ in range(50))


def test_padain_takes_the_partners_style_and_sends_it_no_gradient():
    x, partner = (torch.randn(3, 2, 4, 5, dtype=torch.float64) / 100).requires_grad_(), torch.tensor([1, 2, 0])
    mean, std = style(x)
    expected = (x - mean) / (std + 1e-5) * std[partner].detach() + mean[partner].detach()
    out = PermutedAdaIN().swap(x, partner)
    torch.testing.assert_close(out, expected)
    (ours,), (theirs,) = (torch.autograd.grad(each[0].pow(3).sum(), x) for each in (out, expected))
    torch.testing.assert_close(ours, theirs, rtol=1e-6, atol=1e-12)
    assert not ours[1:].any()


def test_padain_acts_before_each_main_batch_norm_but_not_on_single_pixels():
    model, made, normalised = ResNet18(3, IMAGENET, weights=None), {}, {}
    for name, layer in model.net.named_modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(lambda _, inputs, out, name=name: made.update({name: out}))
        elif isinstance(layer, torch.nn.BatchNorm2d):
            layer.register_forward_pre_hook(lambda _, inputs, name=name: normalised.update({name: inputs[0]}))
    built("padain", model, chance=1).losses(batch())
    changed = [name for name, later in zip(made, normalised.values(), strict=True) if made[name] is not later]
    assert changed == ["conv1", "layer1.0.conv1", "layer1.0.conv2", "layer1.1.conv1", "layer1.1.conv2"]


def test_crossnorm_swaps_styles_with_gradients_through_both():
    x, partner = torch.randn(3, 2, 4, 5, requires_grad=True), torch.tensor([1, 2, 0])
    mean, std = style(x)
    out, expected = CrossNorm().swap(x, partner), (x - mean) / std * std[partner] + mean[partner]
    torch.testing.assert_close(out, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each[0].pow(3).sum(), x) for each in (out, expected)))


def test_crossnorm_with_boxes_gives_one_part_the_style_of_another():
    x, partner = torch.randn(2, 2, 6, 6), torch.tensor([1, 0])
    out = CrossNorm().swap(x, partner, style=(slice(0, 2), slice(1, 6)), content=(slice(3, 6), slice(0, 6)))
    assert torch.equal(out[:, :, :3], x[:, :, :3])
    torch.testing.assert_close(style(out[:, :, 3:]), style(x[partner, :, :2, 1:]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("boxes", "spares"), [("neither", False), ("style", False), ("content", True), ("both", True)])
def test_only_a_content_box_spares_part_of_a_map(boxes, spares):
    x = torch.randn(16, 1, 12, 12)
    assert any((CrossNorm(boxes)(x) == x).all(dim=0).any() for _ in range(5)) == spares


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (16, 8)], ids=str)
def test_a_box_covers_over_a_tenth_of_any_map(size):
    assert all(torch.ones(size)[random_box(*size)].sum() > size[0] * size[1] / 10 for _ in range(100))


def test_crossnorm_uses_two_random_blocks_in_half_the_batches(monkeypatch):
    channels, by_batch = [], []
    monkeypatch.setattr(CrossNorm, "perturb", lambda _, x: channels.append(x.shape[1]) or x)
    method = built("crossnorm", WideResNet(3, IMAGENET, depth=10, width=2))
    for seed in range(40):
        method.losses(batch(seed))
        by_batch.append(tuple(channels))
        channels.clear()
    assert set(by_batch) == {(), (32, 64), (32, 128), (64, 128)}
    assert by_batch.count(()) == pytest.approx(20, abs=8)


def test_more_active_units_than_blocks_are_refused():
    with pytest.raises(InputError, match="has 3 residual blocks"):
        built("crossnorm", WideResNet(3, IMAGENET, depth=10, width=2), active_units=4)


def test_advstyles_scales_start_as_dsus_and_then_ignore_the_batch():
    module, x, noise = AdvStyle(3, reversal=10), torch.randn(4, 3, 5, 5), torch.randn(2, 4, 3, 1)
    torch.testing.assert_close(module.restyle(x, *noise), DSU().restyle(x, *noise))
    first = module.scales.detach().clone()
    assert not torch.allclose(module.restyle(5 * x, *noise), DSU().restyle(5 * x, *noise), atol=0.1)
    assert torch.equal(module.scales, first)


def test_advstyles_scales_get_the_reversed_gradient_and_the_maps_the_true_one():
    module, noise = AdvStyle(3, reversal=10).double(), torch.randn(2, 4, 3, 1, dtype=torch.float64)
    x = torch.randn(4, 3, 5, 5, dtype=torch.float64, requires_grad=True)
    ours = torch.autograd.grad(module.restyle(x, *noise).pow(3).sum(), [x, module.scales])
    scales, (mean, std) = module.scales.detach().requires_grad_(), style(x, eps=1e-6)
    mean_shift, std_shift = (noise * scales[:, None])[..., None]
    out = (x - mean) / std * (std + std_shift) + mean + mean_shift
    of_maps, of_scales = torch.autograd.grad(out.pow(3).sum(), [x, scales])
    torch.testing.assert_close(ours, (of_maps, -10 * of_scales))


def test_advstyle_picks_its_three_ways_equally_often():
    module, x = AdvStyle(2, reversal=1), torch.randn(2, 2, 2, 2)
    outputs = [module(x) for _ in range(300)]
    assert sum(torch.equal(out, x) for out in outputs) == pytest.approx(100, abs=25)
    assert sum(out.requires_grad for out in outputs) == pytest.approx(100, abs=25)


def test_asas_scales_are_trained_by_the_recipe_and_not_stored():
    model = ConvNet(3, IMAGENET)
    before = {key: value.clone() for key, value in model.net.state_dict().items()}
    method = built("asa", model)
    own = set(method.trained_parameters()) - set(model.net.parameters())
    assert sorted(scales.shape[1] for scales in own) == [16, 32, 64]
    torch.testing.assert_close(dict(model.net.state_dict()), before)
