"""AdvProp, ALT, ABA and L2D."""

import math
from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import cross_entropy
from torchvision.transforms.v2.functional import center_crop

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.convnet import ConvNet
from sdgbench.models.digitnet import DigitNet
from sdgbench.orchestrator.benchmarks.digits import Digits
from sdgbench.orchestrator.methods import alt
from sdgbench.orchestrator.methods.aba import ABA
from sdgbench.orchestrator.methods.advprop import AdvProp
from sdgbench.orchestrator.methods.alt import ALT
from sdgbench.orchestrator.methods.base import Batch, Context, Setup
from sdgbench.orchestrator.methods.l2d import L2D, class_mmd, club, supervised_contrastive
from sdgbench.orchestrator.methods.networks.style_complement import GaussianNeck


def build(cls, classes=4, side=8, backbone=ConvNet, **settings):
    torch.manual_seed(0)
    model = backbone(classes, ((0.5,) * 3, (0.25,) * 3))
    return cls(Setup(model, nn.Identity(), False, steps=10, image_shape=(side, side)), **settings)


def batch(classes=4, side=8, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return Batch(torch.rand(6, 3, side, side, generator=generator), torch.arange(6) % classes, generator)


def norms(module):
    return [each for each in module.modules() if isinstance(each, nn.BatchNorm2d)]


def test_advprop_keeps_clean_and_adversarial_images_in_separate_batch_norms(monkeypatch):
    method, clean, attacked = build(AdvProp), batch(), batch(seed=1).images ** 2
    monkeypatch.setattr(method, "attack", lambda _: attacked)
    main, auxiliary = deepcopy(method.model), deepcopy(method.model)
    halves = [cross_entropy(main(clean.images), clean.labels) / 2, cross_entropy(auxiliary(attacked), clean.labels) / 2]
    sum(halves).backward()

    total = method.losses(clean)["total"]
    total.backward(inputs=method.trained_parameters())
    torch.testing.assert_close(total, sum(halves))
    torch.testing.assert_close(method.model.net.state_dict(), main.net.state_dict())
    for ours, expected in zip(norms(method.model) + norms(method.twins), norms(main) + norms(auxiliary), strict=True):
        torch.testing.assert_close(ours.state_dict(), expected.state_dict())
        torch.testing.assert_close(ours.weight.grad, expected.weight.grad)
    shared = [model.net["layer1"][0].weight.grad for model in (method.model, main, auxiliary)]
    torch.testing.assert_close(shared[0], shared[1] + shared[2])


def test_advprop_attacks_through_the_twins_towards_a_wrong_class(monkeypatch):
    monkeypatch.setattr("sdgbench.orchestrator.methods.advprop._RANDOM_START", 0)
    method, clean = build(AdvProp, classes=2), batch(classes=2)
    reference = deepcopy(method.model).eval()
    for norm in norms(method.model):
        norm.weight.data.neg_()
    images = clean.images.clone().requires_grad_()
    cross_entropy(reference(images), 1 - clean.labels).backward()
    before = deepcopy(method.state_dict())
    torch.testing.assert_close(method.attack(clean), (images - images.grad.sign() / 255).clamp(0, 1))
    torch.testing.assert_close(method.state_dict(), before, atol=0, rtol=0)


def test_advprop_stays_within_epsilon_and_the_pixel_range():
    method, clean = build(AdvProp, epsilon=2, inner_steps=3), batch()
    clean.images[:3].round_()
    attacked = method.attack(clean)
    assert (attacked - clean.images).abs().max().item() == pytest.approx(2 / 255, rel=1e-4)
    assert (attacked.min(), attacked.max()) == (0, 1)


@pytest.mark.parametrize("cls", [ALT, ABA])
def test_the_adversary_learns_to_raise_the_loss_and_leaves_the_model_alone(cls, monkeypatch):
    def error(inner_lr):
        method, clean = build(cls, inner_lr=inner_lr), batch()
        monkeypatch.setattr(method, "penalty", lambda _: 0)
        before = deepcopy(method.model.state_dict())
        transformed = method.transform((clean.images - 0.5) / 0.25, clean.labels)
        torch.testing.assert_close(method.model.state_dict(), before, atol=0, rtol=0)
        assert method.model.training
        assert method.trained_parameters() == list(method.model.parameters())
        assert all(weight.grad is None for weight in method.parameters())
        return cross_entropy(method.model.eval()(transformed * 0.25 + 0.5), clean.labels)

    assert error(1e-3) > error(1e-12)


def test_alt_warms_up_and_then_keeps_three_views_consistent(monkeypatch):
    method, clean = build(ALT, warm_up=0.2).eval(), batch()
    method.model.classifier.weight.data *= 300
    monkeypatch.setattr(method, "transform", lambda normalised, labels: -normalised)
    monkeypatch.setattr(alt, "random_convolution", lambda normalised, mix, generator: mix * normalised / 2)
    logits = [method.model(view) for view in (clean.images, 1 - clean.images, (clean.images / 2 + 0.25).clamp(min=0.5))]
    chances = torch.stack(logits).softmax(dim=2)
    divergence = (chances * (chances / chances.mean(dim=0).clamp(min=1e-4)).log()).sum() / (3 * 6)
    error = cross_entropy(logits[0], clean.labels)
    assert divergence > 1e-3
    for step, expected in [(1, error), (2, 0.25 * error + 0.75 * divergence)]:
        method.begin_step(step, None)
        torch.testing.assert_close(method.losses(clean)["total"], expected)


def test_alt_draws_a_new_adversary_for_each_batch_and_penalises_rough_images():
    method, clean = build(ALT, inner_steps=1, inner_lr=1e-12), batch()
    first, second = (method.transform(clean.images, clean.labels) for _ in range(2))
    assert (first - second).abs().mean() > 0.01
    # Down the columns the differences are 3 and 6, and along the rows 1 and 4.
    assert method.penalty(torch.tensor([[[[0.0, 1], [3, 7]]]])) == 2 * (45 / 2 + 17 / 2)


@pytest.mark.parametrize("normalisation", [((0,) * 3, (1,) * 3), IMAGENET])
def test_centred_alt_makes_its_views_in_plus_minus_one_whatever_the_models_normalisation(normalisation, monkeypatch):
    method, clean, seen = (
        ALT(Setup(ConvNet(4, normalisation), nn.Identity(), False), warm_up=0, centred=True),
        batch(),
        [],
    )
    monkeypatch.setattr(method, "transform", lambda normalised, labels: -normalised)
    monkeypatch.setattr(alt, "random_convolution", lambda normalised, mix, generator: normalised.abs())
    method.model.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    method.losses(clean)
    expected = [clean.images, 1 - clean.images, clean.images.maximum(1 - clean.images)]
    torch.testing.assert_close(seen[0], torch.cat(expected))


@pytest.mark.parametrize("centred", [False, True])
def test_only_centred_alt_changes_a_digits_black_background_by_randconv(centred):
    model, seen = ConvNet(4, Digits.normalisation), []
    model.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    method = ALT(Setup(model, nn.Identity(), False), warm_up=0, inner_steps=1, centred=centred)
    method.losses(replace(batch(), images=torch.zeros(6, 3, 8, 8)))
    assert seen[-1][12:].any() == centred


def test_aba_has_five_layers_of_four_kernel_sizes_whose_weights_vary_by_a_third():
    net, sizes = build(ABA).adversary.net, set()
    layers = list(net)[::2]
    assert len(layers) == 5
    point = torch.zeros(1, 18, 9, 9)
    point[0, 0, 4, 4] = 1
    for _ in range(30):
        net.redraw()
        # The response to a point is a drawn kernel.
        kernels = torch.cat([layers[2](point) - layers[2](0 * point) for _ in range(40)]).detach()
        reached = kernels.abs().amax(dim=(0, 1)) > 1e-4
        sizes.add(int(reached[4].sum()))
        assert reached.equal(reached.flip(0, 1))
        assert kernels[:, :, reached].var(dim=0).mean().sqrt() == pytest.approx(0.31, rel=0.1)
    assert sizes == {1, 3, 5, 7}


def test_aba_subtracts_the_kl_and_has_no_total_variation():
    method, each = build(ABA, kl_weight=3), []
    for layer in list(method.adversary.net)[::2]:
        means = center_crop(layer.weight, [layer.size] * 2)
        each.append(kl_divergence(Normal(means, 0.31), Normal(0, means[0].numel() ** -0.5)).flatten())
    torch.testing.assert_close(method.penalty(batch().images), -3 * torch.cat(each).mean())


def test_abas_two_views_are_two_draws_of_one_learnt_network():
    method, drawn, seen = build(ABA, warm_up=0, inner_steps=2), [], []
    method.adversary.net.register_forward_hook(lambda net, _, out: drawn.append((out, net[0].weight.clone())))
    method.model.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    method.losses(batch())
    (first, weights), (second, same_weights) = drawn[2:]
    assert weights.equal(same_weights)
    assert (first - second).abs().mean() > 0.01
    assert not seen[-1].requires_grad
    torch.testing.assert_close(seen[-1][6:], torch.cat([first, second]) * 0.25 + 0.5)


def test_l2ds_mmd_is_the_mean_over_the_classes_present():
    torch.manual_seed(0)
    original, restyled = torch.randn(2, 6, 5).requires_grad_()
    labels = torch.tensor([0, 3, 0, 5, 3, 0])
    expected = 0
    for label in (0, 3, 5):
        both = torch.cat([original[labels == label], restyled[labels == label]])
        squared, n = (both[:, None] - both).square().sum(dim=2), len(both) // 2
        bandwidth = squared.sum().item() / (4 * n * n - 2 * n)
        kernel = sum((-squared / (bandwidth * 2**power)).exp() for power in range(-2, 3))
        expected += (kernel[:n, :n] + kernel[n:, n:] - 2 * kernel[:n, n:]).mean() / 3
    mmd = class_mmd(original, restyled, labels)
    torch.testing.assert_close(mmd, expected)
    torch.testing.assert_close(torch.autograd.grad(mmd, restyled), torch.autograd.grad(expected, restyled))


def test_l2ds_club_and_contrastive_loss_equal_cases_worked_by_hand():
    mean, variance, restyled = torch.tensor([[0.0, 3], [1, 2], [1, 5]])[..., None]
    # The first image gives (25 - 1) / 1, and the second (4 - 4) / 2.
    assert club(mean, variance.log(), restyled, torch.tensor([1, 0])).item() == pytest.approx(6)
    # All point one way, so each of an anchor's positives is one of four equally likely others.
    assert supervised_contrastive(torch.ones(5, 2), torch.tensor([0, 0, 0, 1, 1])).item() == pytest.approx(math.log(4))
    # The positive has cosine 1, and the two negatives 0.96.
    embeddings = torch.tensor([[3.0, 4], [4, 3], [6, 8], [8, 6]])
    loss = supervised_contrastive(embeddings, torch.tensor([0, 1, 0, 1])).item()
    assert loss == pytest.approx(math.log(1 + 2 * math.exp(-0.04 / 0.07)), rel=1e-4)


def test_l2ds_generator_and_model_each_follow_only_their_own_loss():
    method = build(L2D, side=32, backbone=DigitNet, inner_lr=100)
    generator = method.generator.net
    before = {name: weight.clone() for name, weight in method.named_parameters() if "redrawn" not in name}
    total = method.losses(batch(side=32))["total"]
    moved = {name for name, weight in before.items() if not torch.equal(weight, method.get_parameter(name))}
    maps = {f"generator.net.{kind}.{branch}" for kind in ("scales", "shifts") for branch in range(4)}
    assert moved == maps | {"generator.net.noise_gain"}
    assert all(weight.grad is None for weight in method.parameters())
    total.backward()
    assert all(weight.grad is None for weight in generator.parameters())
    assert all(weight.grad.any() for weight in method.model.net.parameters())


def test_l2d_redraws_styles_for_the_model_but_not_for_the_generator():
    method, images = build(L2D, side=18), batch(side=18).images
    assert torch.equal(method.restyle(images, redraw=False), method.restyle(images, redraw=False))
    first, second = (method.restyle(images, redraw=True) for _ in range(2))
    assert not torch.allclose(first, second)
    assert ((first - 0.4 * images - 0.3).abs() <= 0.3 + 1e-6).all()
    assert "18 px" in L2D.obstacle({}, Context("demo", "classification", ConvNet, (17, 32), 8))


def test_l2ds_neck_draws_in_training_and_gives_its_mean_in_evaluation():
    torch.manual_seed(0)
    neck = GaussianNeck(1)
    neck.load_state_dict(
        {
            "mean.0.weight": torch.tensor([[3.0]]),
            "mean.0.bias": torch.zeros(1),
            "log_variance.0.weight": torch.tensor([[math.log(25)]]),
            "log_variance.0.bias": torch.zeros(1),
        }
    )
    drawn = neck(torch.ones(5000, 1)).detach()
    assert (drawn.mean().item(), drawn.std().item()) == pytest.approx((3, 0.2 * 5), abs=0.05)
    assert neck.eval()(torch.ones(1, 1)).item() == 3
