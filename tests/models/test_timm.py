import copy
from functools import cache
from unittest import mock

import pytest
import timm
import torch
from huggingface_hub.errors import RemoteEntryNotFoundError
from safetensors.torch import save_file
from torch import nn

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.timm_backbone import Timm
from sdgbench.models.weights import WeightsError, locate
from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.cperb import CPerb
from sdgbench.orchestrator.methods.networks.asr import replace_batch_norms
from sdgbench.perturbations.feature.dsu import DSU
from sdgbench.perturbations.feature.mixpatch import MixPatch

BLOCKS = [f"blocks.{number}" for number in range(11)]
# The image's side, whether the model is built for it, and the side of the map at each position.
MODELS = {
    "test_resnet": (64, False, {"act1": 32, "layer1": 16, "layer2": 8, "layer3": 4, "layer4": 2}),
    "regnetx_002": (64, False, {"stem": 32, "s1": 16, "s2": 8, "s3": 4, "s4": 2}),
    "test_efficientnet": (64, False, dict(zip(BLOCKS, [32, 16, 8, 4, 2], strict=False))),
    "test_convnext": (64, False, {"stages.0": 16, "stages.1": 8, "stages.2": 4, "stages.3": 2}),
    "test_vit": (32, True, dict.fromkeys(BLOCKS[:5], 2)),
    "swin_tiny_patch4_window7_224": (64, True, {"layers.0": 16, "layers.1": 8, "layers.2": 4, "layers.3": 2}),
    "vit_small_patch14_reg4_dinov2": (28, True, dict.fromkeys(BLOCKS, 2)),
}
QUICK = ("test_resnet", "test_efficientnet", "test_convnext", "test_vit")


def built(name, shape, weights=None, classes=3):
    torch.manual_seed(0)
    return Timm.member({"model": name}, shape)(classes, IMAGENET, model=name, weights=weights)


def normalised(images):
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in IMAGENET)
    return (images - mean) / std


@cache
def small(name):
    return built(name, (MODELS[name][0],) * 2)


@pytest.fixture(scope="module", params=[n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in MODELS])
def name(request):
    yield request.param
    if request.param not in QUICK:
        small.cache_clear()


def test_the_logits_are_timms_own_whole_and_cut_at_any_position(name, tmp_path):
    side, is_sized, maps = MODELS[name]
    theirs = timm.create_model(name, num_classes=3, **({"img_size": side} if is_sized else {})).eval()
    for parameter in theirs.parameters():  # many blocks start as the identity
        parameter.data += 0.02 * torch.randn_like(parameter)
    save_file(theirs.state_dict(), file := tmp_path / "theirs.safetensors")
    ours, images = built(name, (side, side), str(file)).eval(), torch.rand(2, 3, side, side)
    assert not ours.classifier.weight.equal(theirs.get_classifier().weight)
    ours.classifier.load_state_dict(theirs.get_classifier().state_dict())
    with torch.no_grad():
        expected = theirs(normalised(images))
        torch.testing.assert_close(ours(images), expected)
        torch.testing.assert_close(ours.classify(ours.pool(ours.before(images, list(maps)[-1]))), expected)
        assert {position: ours.map_size(position, side) for position in ours.strides} == maps
        for position, size in maps.items():
            features = ours.before(images, position)
            assert ours.as_map(features).shape[2:] == (size, size)
            torch.testing.assert_close(ours.after(ours.restyle(features, lambda maps: maps), position), expected)
            changed = ours.after(ours.restyle(features, lambda maps: maps + torch.randn_like(maps)), position)
            assert not torch.allclose(changed, expected, atol=1e-6), position
        if "a pooled map" in ours.traits:
            torch.testing.assert_close(ours.classify(ours.final_map(features).mean((2, 3))), expected)
    assert ("a pooled map" in ours.traits) == ("net" in name.replace("convnext", ""))
    assert ours.megabytes == pytest.approx(file.stat().st_size / 1e6, rel=0.03)


def test_cperb_takes_finite_steps_at_every_position(name):
    model, side = small(name).train(), MODELS[name][0]
    sgd = torch.optim.SGD(model.parameters(), 1e-3)
    for position in model.strides:
        batch = Batch(torch.rand(2, 3, side, side), torch.tensor([0, 1]), torch.Generator().manual_seed(0))
        setup = Setup(model, nn.Sequential(MixPatch(), DSU()), True)
        losses = CPerb(setup, position=position, routes=("O", "IF")).losses(batch)
        losses["total"].backward()
        assert losses["total"].isfinite(), position
        assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters()), position
        sgd.step()
        sgd.zero_grad()


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet"])
def test_shared_layers_give_the_gradients_and_statistics_of_whole_passes(name):
    cut, whole = (copy.deepcopy(small(name)).double().train() for _ in range(2))
    images, position = torch.rand(3, 3, 64, 64).double(), cut.default_position
    shared = cut.before(images, position, passes=2)
    sum(cut.after(shared, position).square().sum() for _ in range(2)).backward()
    sum(whole.net((images - whole.mean) / whole.std).square().sum() for _ in range(2)).backward()
    torch.testing.assert_close(cut.state_dict(), whole.state_dict())
    torch.testing.assert_close([p.grad for p in cut.parameters()], [p.grad for p in whole.parameters()])


class Ramp(nn.Module):
    def forward(self, maps):
        return maps + torch.arange(maps.shape[2])[:, None] * torch.linspace(-1, 1, maps.shape[1])[:, None, None]


def test_an_attached_module_acts_once_wherever_the_model_is_cut(name):
    model, side = copy.deepcopy(small(name)).eval().requires_grad_(False), MODELS[name][0]
    images, (first, second, third, *_) = torch.rand(1, 3, side, side), model.strides
    expected = model.after(model.restyle(model.before(images, second), Ramp()), second)
    model.attach(second, Ramp())
    torch.testing.assert_close(model(images), expected)
    for position in (first, second, third):
        torch.testing.assert_close(model.after(model.before(images, position), position), expected)


@pytest.mark.parametrize("name", ["test_vit", pytest.param("swin_tiny_patch4_window7_224", marks=pytest.mark.slow)])
def test_a_perturbation_is_given_the_map_that_timm_makes_of_the_tokens(name):
    model, images = built(name, (64, 32)).eval(), torch.rand(1, 3, 64, 32)
    maps = model.net.forward_intermediates(normalised(images), [0], output_fmt="NCHW", intermediates_only=True)
    torch.testing.assert_close(model.as_map(model.before(images, next(iter(model.strides)))), maps[0])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["deit_tiny_distilled_patch16_224", "eva02_tiny_patch14_224", "dla46_c"])
def test_two_heads_rotary_embeddings_and_a_convolution_as_the_classifier_are_served(name):
    side = 28 if "14" in name else 32
    model, images = built(name, (side, side)).eval().requires_grad_(False), torch.rand(2, 3, side, side)
    assert model(images).shape == (2, 3)
    for position in model.strides:
        torch.testing.assert_close(model.after(model.before(images, position), position), model(images))


def test_asr_norm_keeps_the_activation_inside_timms_batch_norm():
    net = nn.Sequential(timm.layers.BatchNormAct2d(32))
    replace_batch_norms(net, 0.5)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in net.modules())
    assert net(torch.randn(2, 32, 4, 4)).min() == 0


def test_weights_that_lack_a_tensor_are_refused_by_name(tmp_path):
    state = dict(small("test_vit").net.state_dict())
    del state["blocks.3.mlp.fc1.weight"]
    torch.save({"state_dict": state}, file := tmp_path / "partial.pth")
    with pytest.raises(WeightsError, match=r"Missing from the file: blocks\.3\.mlp\.fc1\.weight\."):
        built("test_vit", (32, 32), str(file), classes=5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size"), [("resnet50.a1_in1k", {}), ("vit_small_patch14_dinov2.lvd142m", {"img_size": 70})]
)
def test_real_weights_give_timms_embeddings(name, size):
    try:
        file = locate(f"timm/{name}", "model.safetensors")
    except WeightsError as error:
        pytest.skip(str(error))
    theirs = timm.create_model(name, True, pretrained_cfg_overlay={"file": str(file)}, num_classes=0, **size).eval()
    images = torch.rand(1, 3, 70, 70)
    torch.testing.assert_close(built(name, (70, 70), str(file)).eval().embed(images), theirs(normalised(images)))


def test_a_model_that_timm_publishes_only_in_the_older_format_is_found(monkeypatch, tmp_path):
    def download(model, file, revision, cache_dir):
        if file != "pytorch_model.bin":
            raise RemoteEntryNotFoundError("no such file", response=mock.Mock())
        return tmp_path / file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert locate("timm/older", "model.safetensors") == tmp_path / "pytorch_model.bin"
    with pytest.raises(WeightsError, match="no such file"):
        locate("other/older", "model.safetensors")
