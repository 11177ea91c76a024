"""RSC, ASR-Norm and the two together."""

import math

import pytest
import torch
from torch import nn

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.wideresnet import WideResNet
from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.networks.asr import ASRNorm
from sdgbench.orchestrator.registry.catalog import METHODS


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def built(name, flip=True, **settings):
    model = WideResNet(3, IMAGENET, depth=10, width=2).double()
    return METHODS[name](Setup(model, nn.Identity(), flip=flip, steps=30), **settings).double()


def literal_loss(model, images, labels, spatial, share):
    """RSC an image at a time, with the gradient from autograd. Also gives how many images were muted."""
    maps = model.final_map(model.before(images, "layer3"))
    muted, drops = [], []
    for features, label in zip(maps.detach(), labels, strict=True):
        logits = model.classifier(features.requires_grad_().mean((1, 2)))
        gradient = torch.autograd.grad(logits[label], features)[0].mean((1, 2))
        mask = torch.ones_like(features).flatten(1)
        if spatial:
            mask[:, (features.flatten(1).T @ gradient).topk(math.ceil(mask.shape[1] / 3)).indices] = 0
        else:
            mask[gradient.topk(math.ceil(len(mask) / 3.2)).indices] = 0
        muted.append(mask.view_as(features))
        after = model.classifier((features * muted[-1]).mean((1, 2)))
        drops.append(max(0, (logits.softmax(0) - after.softmax(0))[label].item() - 1e-4))
    cut = sorted(drops, reverse=True)[round(share * len(drops))]
    kept = torch.stack([f * mask if drop > cut else f for f, mask, drop in zip(maps, muted, drops, strict=True)])
    return nn.functional.cross_entropy(model.classifier(kept.mean((2, 3))), labels), sum(d > cut for d in drops)


@pytest.mark.parametrize(("seed", "spatial"), [(0, True), (1, False)])
@pytest.mark.parametrize(
    ("name", "flip", "step", "share", "counts"),
    [
        ("rsc", True, 9, 0.3, (3, 3)),
        ("rsc", True, 10, 0.5, (5, 5)),
        ("rsc", False, 0, 0.3, (2, 2)),
        # An image is left whole if muting would not lower its confidence, so a large share may not fill.
        ("rsc-asr", True, 29, 0.7, (7, 6)),
    ],
)
def test_rsc_equals_a_literal_version(name, flip, step, share, counts, seed, spatial):
    method = built(name, flip)
    method.step = step
    images, labels = torch.rand(5, 3, 16, 16, dtype=torch.float64), torch.tensor([0, 1, 2, 1, 0])
    loss = method.losses(Batch(images, labels, torch.Generator().manual_seed(seed)))["total"]
    if flip:
        images, labels = torch.cat([images, images.flip(3)]), torch.cat([labels, labels])
    expected, muted = literal_loss(method.model, images, labels, spatial, share)
    assert muted == counts[spatial]
    torch.testing.assert_close(loss, expected)
    weights = method.trained_parameters()
    torch.testing.assert_close(torch.autograd.grad(loss, weights), torch.autograd.grad(expected, weights))


def test_a_map_of_one_position_is_never_muted_whole():
    assert built("rsc").mask(torch.rand(4, 128, 1).double(), torch.tensor([0, 1, 2, 0]), spatial=True).all()


def trained_norm():
    norm = nn.BatchNorm2d(4).eval()
    for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(values, 0.5, 2)
    return norm


def test_asr_norm_starts_between_instance_norm_and_the_batch_norm_that_it_replaces():
    norm, x = trained_norm(), torch.randn(3, 4, 5, 5)
    instance = nn.functional.instance_norm(x, weight=norm.weight, bias=norm.bias)
    # The learned rescaling starts below sigmoid(-5).
    torch.testing.assert_close(ASRNorm(norm, 1e-6)(x), instance, atol=0.03, rtol=0)
    torch.testing.assert_close(ASRNorm(norm, 1 - 1e-6)(x), norm(x), atol=0.03, rtol=0)


@pytest.mark.parametrize("side", [2, 5])
def test_asr_norm_equals_a_literal_version(side):
    norm, x = trained_norm().double(), torch.randn(3, 4, side, side, dtype=torch.float64)
    layer = ASRNorm(norm, 0.5).double()
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    first, second, (a, b, d, c) = layer.standardisation, layer.rescaling, layer.gates.sigmoid()
    for image, out in zip(x, layer(x), strict=True):
        variance = norm.running_var + 1e-5
        values = (image.flatten(1).T - norm.running_mean) / variance.sqrt()
        mean, std = values.mean(0), (values.var(0, correction=0) + 1e-5 / variance).sqrt()
        new_mean = a * first.mean_decoder(first.encoder(mean).relu()) + (1 - a) * mean
        new_std = b * first.std_decoder(first.encoder(std).relu()).relu() + (1 - b) * std
        scale = c * second.std_decoder(second.encoder(std).relu()).sigmoid() + norm.weight
        shift = d * second.mean_decoder(second.encoder(mean).relu()).tanh() + norm.bias
        torch.testing.assert_close(out.flatten(1).T, (values - new_mean) / new_std * scale + shift)


@pytest.mark.parametrize("side", [2, 4])
def test_asr_norms_gradient_equals_finite_differences(side):
    layer = ASRNorm(trained_norm(), 0.5).double()
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -1, 1)
    x = torch.randn(2, 4, side, side + 1, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(layer, x)
    assert torch.autograd.gradgradcheck(layer, x, fast_mode=True)


@pytest.mark.parametrize("name", ["asr-norm", "rsc-asr"])
def test_with_asr_norm_an_image_is_treated_alike_in_any_batch_and_mode(name):
    model, images = built(name).model, torch.rand(4, 3, 8, 8, dtype=torch.float64)
    assert sum(isinstance(module, ASRNorm) for module in model.net.modules()) == 7
    torch.testing.assert_close(model.train()(images)[:1], model.eval()(images[:1]))
