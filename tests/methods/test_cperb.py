import copy
import math

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from sdgbench import MixPatch
from sdgbench.models.backbone import IMAGENET
from sdgbench.models.convnet import ConvNet
from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.cperb import CPerb, consistency_loss
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.perturbations.image.colour import strong_view


def literal_loss(logits, labels, weight):
    """Eq. 1-4 and Algorithm 1, a number at a time: the mean cross-entropy, and the sum of the JS terms."""

    def kld(p, q):
        return sum(a * torch.log(a / b) for a, b in zip(p, q, strict=True))

    classification = consistency = 0
    for i, label in enumerate(labels):
        predictions = [route[i].exp() / route[i].exp().sum() for route in logits]
        mean = sum(predictions) / len(predictions)  # Eq. 1
        for p in predictions:
            classification += -torch.log(p[label]) / len(labels) / len(predictions)
            consistency += (kld(mean, (mean + p) / 2) / 2 + kld(p, (p + mean) / 2) / 2) / len(labels)  # Eq. 2 and 3
    return classification + weight * consistency  # Eq. 4


def whole_pass(net, images, perturb=None, position=None):
    """torchvision's own forward pass, with the perturbation hooked in."""
    hook = perturb and getattr(net, position).register_forward_hook(lambda module, inputs, out: perturb(out))
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in IMAGENET)
    logits = net((images - mean) / std)
    if hook:
        hook.remove()
    return logits


def batch(size=16):
    images = torch.rand(4, 3, size, size, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return Batch(images, torch.tensor([0, 1, 2, 1]), torch.Generator().manual_seed(5))


@pytest.mark.parametrize(
    ("passes", "position"),
    [
        ("O F I1 IF1", "layer1"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                *(("O F I1 IF1", position) for position in ["conv1", "maxpool", "layer2", "layer3", "layer4"]),
                ("O F", "layer1"),
                ("O I1", "layer1"),
                ("O IF1", "layer1"),
                ("O F F F", "layer2"),
                ("O I1 IF1 I2", "layer1"),
            ]
        ),
    ],
)
def test_shared_stages_equal_separate_passes(passes, position):
    torch.manual_seed(0)
    model = ResNet18(3, IMAGENET, weights=None).double()
    plain = copy.deepcopy(model.net)
    routes = tuple(name.rstrip("12") for name in passes.split())
    size = 40 if position == "layer4" else 20

    torch.manual_seed(1)
    ours = CPerb(Setup(model, MixPatch(), flip=True), routes=routes, position=position).losses(batch(size))["total"]
    ours.backward()

    given = batch(size)
    views = {"": given.images} | {k: strong_view(given.images, 0.4, 0.1, True, given.generator) for k in "12"}
    torch.manual_seed(1)
    logits = [
        whole_pass(plain, views[name.lstrip("OIF")], MixPatch() if "F" in name else None, position)
        for name in passes.split()
    ]
    expected = literal_loss(logits, given.labels, 5)
    expected.backward()

    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*({k: p.grad for k, p in net.named_parameters()} for net in (model.net, plain)))
    torch.testing.assert_close(dict(model.net.named_buffers()), dict(plain.named_buffers()))
    assert model.net.bn1.momentum == 0.1


def test_the_consistency_loss_of_opposite_certainties():
    logits = torch.tensor([[[900.0, -900.0]], [[-900.0, 900.0]]], requires_grad=True)
    loss = consistency_loss(logits)
    loss.backward()
    # p = (1, 0), the mean is (1/2, 1/2), and their middle is (3/4, 1/4).
    one_route = (math.log(4 / 3) + math.log(2 / 3) / 2 + math.log(2) / 2) / 2
    assert loss.item() == pytest.approx(2 * one_route)
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize("settings", [{"lambda_": 0}, {"consistency": False}])
def test_without_consistency_the_loss_is_cross_entropy(settings):
    model = ConvNet(3, IMAGENET).double()
    method = CPerb(Setup(model, nn.Identity(), flip=False), routes=("O", "F"), **settings)
    torch.testing.assert_close(method.losses(batch())["total"], cross_entropy(model(batch().images), batch().labels))


def test_joint_batch_norm_is_one_pass_over_all_routes():
    model = ConvNet(3, IMAGENET).double()
    ours = CPerb(Setup(model, nn.Identity(), flip=True), batch_norm="joint").losses(batch())["total"]
    given = batch()
    strong = strong_view(given.images, 0.4, 0.1, True, given.generator)
    logits = model(torch.cat([given.images, given.images, strong, strong])).chunk(4)
    torch.testing.assert_close(ours, literal_loss(logits, given.labels, 5))


@pytest.mark.parametrize("batch_norm", ["per-route", "joint"])
@pytest.mark.parametrize(("probability", "steps"), [(1, 3), pytest.param(0.3, 400, marks=pytest.mark.slow), (0, 3)])
def test_probability_is_the_share_of_feature_routes_perturbed(probability, steps, batch_norm):
    torch.manual_seed(0)
    calls = []
    feature = MixPatch()
    feature.register_forward_hook(lambda *_: calls.append(1))
    setup = Setup(ConvNet(3, IMAGENET).double(), feature, flip=True)
    method = CPerb(setup, probability=probability, batch_norm=batch_norm)
    with torch.no_grad():
        for _ in range(steps):
            method.losses(batch(8))
    assert len(calls) / (2 * steps) == pytest.approx(probability, abs=0.05)


def strong_views(**settings):
    """Of 400 grey images with one bright corner."""
    images = torch.full((400, 3, 16, 16), 0.5)
    images[:, :, :4, :4] = 0.9
    method = CPerb(Setup(ConvNet(2, IMAGENET), MixPatch(), flip=False), routes=("O", "I"), **settings)
    return method.views(Batch(images, torch.zeros(400).long(), torch.Generator().manual_seed(0)))[1][0]


@pytest.mark.parametrize(("view", "moves", "jitters"), [("colour", 0, 1), ("randaugment", 1, 0), ("both", 1, 1)])
def test_the_strong_view_is_colour_or_randaugment_or_both(view, moves, jitters):
    views = strong_views(strong_view=view)
    # Only RandAugment's warps leave a background uneven, and only jitter gives each image its own brightness.
    assert bool((views[:, 0, 4:, 4:].flatten(1).std(dim=1) > 0.01).any()) == moves
    assert (len(views[:, 0, 8, 8].unique()) > 200) == jitters


def test_only_the_settings_of_the_chosen_strong_view_count():
    def run_id(*overrides):
        return make_plan(["table-01"], seeds=1, only=["row=CPerb"], overrides=overrides).runs[0].spec.id

    colour = "strong_view=colour"
    assert run_id(colour) == run_id(colour, "strong_magnitude=3") != run_id(colour, "jitter=0.1")
    alone = "strong_view=randaugment"
    assert run_id(alone) == run_id(alone, "jitter=0.1") != run_id(alone, "strong_magnitude=3")
    assert len({run_id("strong_view=both", *more) for more in ([], ["jitter=0.1"], ["strong_magnitude=3"])}) == 3
