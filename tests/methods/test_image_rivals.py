import math
from dataclasses import replace
from importlib.metadata import PackageNotFoundError

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.convnet import ConvNet
from sdgbench.models.digitnet import DigitNet
from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.data import corruptions
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods import acvc, unimatch
from sdgbench.orchestrator.methods.acvc import ACVC
from sdgbench.orchestrator.methods.base import Batch, Context, Setup
from sdgbench.orchestrator.methods.common.consistency import jensen_shannon
from sdgbench.orchestrator.methods.randconv import RandConv
from sdgbench.orchestrator.registry.catalog import METHODS
from sdgbench.perturbations.image.jigsaw import tile_orders
from sdgbench.perturbations.image.policies import auto_augment, rand_augment
from sdgbench.perturbations.image.randconv import progressive_convolution, random_convolution

MEAN, STD = (torch.tensor(values).view(3, 1, 1) for values in IMAGENET)


def seeded(seed=1):
    return torch.Generator().manual_seed(seed)


def batch(count=4, size=12, seed=1):
    return Batch(torch.rand(count, 3, size, size, generator=seeded(0)), torch.arange(count) % 5, seeded(seed))


def built(name, **settings):
    torch.manual_seed(0)
    return METHODS[name](Setup(ConvNet(5, IMAGENET), nn.Identity(), flip=False), **settings)


def watched(method, given):
    """The losses, and the images and logits of all passes."""
    images, logits = [], []
    first = method.model.net["layer1"].register_forward_pre_hook(lambda _, inputs: images.append(inputs[0]))
    last = method.model.classifier.register_forward_hook(lambda _, inputs, output: logits.append(output))
    losses = method.losses(given)
    first.remove()
    last.remove()
    return losses, torch.cat(images) * STD + MEAN, torch.cat(logits)


def literal_js(logits):
    views = logits.softmax(dim=2)
    terms = [nn.functional.kl_div(views.mean(dim=0).log(), view, reduction="batchmean") for view in views]
    return sum(terms) / len(terms)


def test_jensen_shannon_of_cases_worked_by_hand():
    views = torch.tensor([[[0.5, 0.5], [0.3, 0.7]], [[0.9, 0.1], [0.3, 0.7]]])
    first = 0.5 * math.log(5 / 7) + 0.5 * math.log(5 / 3) + 0.9 * math.log(9 / 7) + 0.1 * math.log(1 / 3)
    assert jensen_shannon(views.log()).item() == pytest.approx(first / 4, abs=1e-6)
    certain = torch.tensor([[[500.0, 0, 0]], [[0, 500.0, 0]]], requires_grad=True)
    assert jensen_shannon(certain).item() == pytest.approx(math.log(2))
    assert torch.autograd.grad(jensen_shannon(certain), certain)[0].isfinite().all()


@pytest.mark.parametrize(("name", "settings", "levels"), [("mixup", {}, 1), ("cutmix", {"chance": 1}, 2)])
def test_mixed_labels_have_the_shares_of_the_pixels(name, settings, levels):
    # Image k is lit in channel k, so a channel's mean is the share of class k.
    given = Batch(torch.eye(3)[:, :, None, None].repeat(1, 1, 16, 16), torch.arange(3), seeded())
    losses, images, logits = watched(built(name, **settings), given)
    shares = images.mean(dim=(2, 3))
    assert 0.01 < shares[0, 0] < 0.99
    assert len(images[0, 0].unique()) == levels
    torch.testing.assert_close(losses["total"], -(shares * logits.log_softmax(dim=1)[:, :3]).sum() / 3)


def test_cutmix_leaves_some_batches_alone():
    method, given = built("cutmix", chance=0.25), batch()
    assert sum(method.augment(given)[0] is given.images for _ in range(200)) == pytest.approx(150, abs=20)


def test_cutout_zeroes_a_clipped_square_of_each_normalised_image():
    given = batch(300, 8)
    images, _ = built("cutout").augment(given)
    holes = ((images - MEAN) == 0).all(dim=1)
    rows, columns = holes.any(dim=2), holes.any(dim=1)
    assert torch.equal(holes, rows[:, :, None] & columns[:, None])
    spans = {(row.nonzero().min().item(), row.sum().item()) for row in rows}
    assert spans == {(0, 2), (0, 3), (0, 4), (1, 4), (2, 4), (3, 4), (4, 4), (5, 3)}
    assert torch.equal(images.movedim(1, 3)[~holes], given.images.movedim(1, 3)[~holes])


@pytest.mark.parametrize(
    ("name", "settings", "view"),
    [
        ("autoaugment", {"policy": "svhn"}, lambda images: auto_augment(images, "svhn", seeded())),
        ("randaugment", {"operations": 3, "magnitude": 20}, lambda images: rand_augment(images, 3, 20, seeded())),
    ],
)
def test_a_policy_replaces_the_batch(name, settings, view):
    losses, images, logits = watched(built(name, **settings), batch())
    torch.testing.assert_close(images, view(batch().images))
    torch.testing.assert_close(losses["total"], cross_entropy(logits, batch().labels))


def test_augmix_classifies_the_clean_view_and_ties_two_mixtures_to_it():
    losses, images, logits = watched(built("augmix"), batch())
    clean, one, other = images.chunk(3)
    torch.testing.assert_close(clean, batch().images)
    assert min((a - b).abs().max() for a, b in [(clean, one), (clean, other), (one, other)]) > 0.05
    expected = cross_entropy(logits[:4], batch().labels) + 12 * literal_js(logits.view(3, 4, 5))
    torch.testing.assert_close(losses["total"], expected)


@pytest.mark.parametrize(("settings", "weight"), [({}, 10), ({"mix": False}, 5)])
def test_randconv_classifies_the_first_of_three_views(settings, weight):
    losses, _, logits = watched(built("randconv", chance=1, **settings), batch())
    expected = cross_entropy(logits[:4], batch().labels) + weight * literal_js(logits.view(3, 4, 5))
    torch.testing.assert_close(losses["total"], expected)


def test_randconv_convolves_the_normalised_original_and_then_that_view_twice():
    _, images, _ = watched(built("randconv"), batch())
    generator = seeded()
    first = random_convolution((batch().images - MEAN) / STD, True, generator)
    views = [first, *(random_convolution(first, True, generator) for _ in range(2))]
    torch.testing.assert_close((images - MEAN) / STD, torch.cat(views))


def test_randconv_restyles_a_black_background_where_the_benchmark_normalises_nothing():
    method = RandConv(Setup(DigitNet(5, ((0, 0, 0), (1, 1, 1))), nn.Identity(), flip=False))
    assert method.view(torch.zeros(4, 3, 32, 32), seeded()).abs().mean() > 0.01


def test_randconv_without_mixing_keeps_some_views():
    method, given = built("randconv", mix=False, chance=0.25), batch()
    assert sum(method.view(given.images, given.generator) is given.images for _ in range(200)) == pytest.approx(
        150, abs=20
    )


def test_randconv_settings_that_train_alike_are_one_run():
    stated = RandConv.simplify({"mix": True, "chance": 0.1, "js_weight": 10.0})
    assert stated == RandConv.simplify({"mix": True, "chance": 0.5, "js_weight": None})


def test_pro_randconv_trains_on_the_original_and_the_convolved_batch():
    losses, images, logits = watched(built("pro-randconv"), batch())
    convolved = progressive_convolution(2 * batch().images - 1, 10, 0.5, seeded())
    torch.testing.assert_close(images, torch.cat([batch().images, convolved / 2 + 0.5]))
    halves = [cross_entropy(half, batch().labels) for half in logits.chunk(2)]
    torch.testing.assert_close(losses["total"], sum(halves) / 2)


def literal_attention(clean, corrupted, labels):
    positive = negative = 0
    for one, other, label in zip(clean, corrupted, labels.tolist(), strict=True):
        p, q = one[label].softmax(0), other[label].softmax(0)
        mean = (p.detach() + q) / 2
        positive += ((p * (p / mean).log()).sum() + (q * (q / mean).log()).sum()) / 2
        wrong = sorted(set(range(len(one))) - {label}, key=lambda c, one=one: -one[c].sum().item())[:3]
        negative += sum(-view[c].softmax(0).log().mean() for view in (one, other) for c in wrong) / 2
    return (positive + negative) / len(labels)


@pytest.mark.parametrize("classes", [2, 6])
def test_attention_losses_and_their_gradients_equal_a_literal_loop(classes):
    maps = torch.randn(2, 4, classes, 9, generator=seeded(), requires_grad=True)
    labels = torch.arange(4) % classes
    ours, literal = sum(acvc.attention_losses(*maps, labels)), literal_attention(*maps, labels)
    torch.testing.assert_close(ours, literal)
    torch.testing.assert_close(torch.autograd.grad(ours, maps), torch.autograd.grad(literal, maps))


def test_acvc_classifies_both_views_and_compares_their_maps(monkeypatch):
    monkeypatch.setattr(acvc, "random_corruption", lambda images, generator: 1 - images)
    method, given = built("acvc"), batch()
    model, views = method.model, (given.images, 1 - given.images)
    head = model.classifier
    maps = [nn.functional.conv2d(model.before(v, "layer3"), head.weight[..., None, None], head.bias) for v in views]
    expected = sum(cross_entropy(model(view), given.labels) for view in views)
    expected += 0.06 * literal_attention(*(each.flatten(2) for each in maps), given.labels)
    torch.testing.assert_close(method.losses(given)["total"], expected)


def test_acvc_draws_among_22_corruptions_and_five_severities(monkeypatch):
    calls = []
    monkeypatch.setattr(corruptions, "corrupt", lambda pixels, *draw: calls.append(draw) or pixels)
    images = (255 * batch(660, 4).images).round() / 255
    untouched = (acvc.random_corruption(images, seeded()) == images).flatten(1).all(dim=1)
    names, severities, seeds = map(set, zip(*calls, strict=True))
    assert (len(names), severities, len(seeds)) == (19, {1, 2, 3, 4, 5}, len(calls))
    assert len(calls) == pytest.approx(570, abs=25)
    assert len(calls) <= untouched.sum() < 630


def test_corrupted_views_follow_the_generator_and_leave_numpy_alone():
    pytest.importorskip("imagecorruptions")
    images, views = batch(10, 32).images, []
    for numpy_seed, seed in [(0, 1), (1, 1), (0, 2)]:
        np.random.seed(numpy_seed)
        views.append(acvc.random_corruption(images, seeded(seed)))
        assert np.random.rand() == np.random.RandomState(numpy_seed).rand()
    assert torch.equal(views[0], views[1])
    assert not torch.equal(views[0], views[2])


def test_spatter_without_a_drop_leaves_the_image_as_it_is():
    pytest.importorskip("imagecorruptions")
    pixels = np.full((32, 32, 3), 100, np.uint8)
    results = [corruptions.corrupt(pixels, "spatter", 1, seed) for seed in range(150)]
    assert min(result.min() for result in results) >= 99
    assert 0 < sum(np.array_equal(result, pixels) for result in results) < 30


def test_acvc_is_refused_where_it_cannot_work(monkeypatch):
    context, settings = Context("pacs", "classification", ResNet18, (64, 64), 8), {"attention_weight": 0.06}
    assert ACVC.obstacle(settings, context) is None
    assert "a pooled map" in ACVC.obstacle(settings, replace(context, backbone=DigitNet))
    assert "1 x 1" in ACVC.obstacle(settings, replace(context, image_shape=(32, 32)))
    assert "32 px" in ACVC.obstacle(settings, replace(context, backbone=ConvNet, image_shape=(16, 16)))

    def absent(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr(corruptions, "version", absent)
    with pytest.raises(InputError, match="corruptions"):
        ACVC.check_installed(settings)


def test_unimatch_follows_only_confident_guesses_for_the_weak_view():
    given = batch(8)
    weak = built("unimatch").model(given.images)
    sureness, guesses = weak.softmax(dim=1).max(dim=1)
    threshold = sureness.sort().values[4:6].mean().item()
    losses, images, logits = watched(built("unimatch", confidence=threshold), given)
    _, dropped, one, other = logits.chunk(4)
    torch.testing.assert_close(logits[:8], weak)
    assert not torch.allclose(dropped, weak, atol=1e-3)
    assert not torch.allclose(images[8:16], images[16:], atol=1e-3)

    expected = cross_entropy(weak, given.labels)
    for i in sureness.topk(3).indices:
        for weight, stream in [(0.25, one), (0.25, other), (0.5, dropped)]:
            expected += weight * cross_entropy(stream[i], guesses[i]) / 8
    torch.testing.assert_close(losses["total"], expected / 2)


def test_unimatchs_strong_view_never_mirrors():
    images = torch.zeros(200, 3, 8, 16)
    images[..., :8] = 0.8
    strong = unimatch.strong_view(images, seeded())
    assert (strong[..., 0] > strong[..., -1]).all()


@pytest.mark.parametrize("classify_shuffled", [True, False])
def test_jigen_names_the_permutation_that_the_network_saw(classify_shuffled):
    # Grey tiles of one pixel each, whose brightness is their number.
    tiles = (torch.arange(9.0) / 10).view(1, 1, 3, 3).repeat(400, 3, 1, 1)
    given = replace(batch(400), images=tiles)
    method = built("jigen", classify_shuffled=classify_shuffled)
    losses, images, logits = watched(method, given)
    puzzles = torch.tensor([tile_orders(30).tolist().index(o) for o in (10 * images[:, 0]).round().flatten(1).tolist()])
    assert (puzzles > 0).float().mean().item() == pytest.approx(0.1, abs=0.04)

    puzzle = -(method.head(method.model.embed(images)).log_softmax(dim=1) * one_hot(puzzles, 31)).sum() / 400
    kept = slice(None) if classify_shuffled else puzzles == 0
    torch.testing.assert_close(losses["total"], cross_entropy(logits[kept], given.labels[kept]) + 0.7 * puzzle)
    assert set(method.head.parameters()) <= set(method.trained_parameters())


def test_jigen_survives_a_batch_with_no_image_in_order():
    losses = built("jigen", ordered=0, classify_shuffled=False).losses(batch(2))
    assert losses["classification"] == 0
    assert losses["total"].isfinite()
