"""TrivialAugment, PRIME, AdvST, and shape-biased training and testing."""

import colorsys
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import avg_pool2d, conv_transpose2d, cross_entropy

from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.methods.advst import AdvST, contrastive_loss
from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.common.edge_views import edge_views, with_edges_ahead
from sdgbench.orchestrator.methods.cperb import CPerb
from sdgbench.orchestrator.methods.shape_biased import ShapeBiased
from sdgbench.orchestrator.readouts.edge_maps import EdgeMaps
from sdgbench.perturbations.image import learnable, prime
from sdgbench.perturbations.image.edges import edge_map
from sdgbench.perturbations.image.policies import wide_operation


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def batch():
    return Batch(torch.rand(4, 3, 16, 16, generator=seeded()), torch.tensor([0, 1, 2, 0]), seeded())


def setup(steps=1):
    torch.manual_seed(0)
    return Setup(ConvNet(3, ((0,) * 3, (1,) * 3)).eval(), nn.Identity(), False, steps=steps, image_shape=(16, 16))


def test_trivial_augments_strengths_are_torchvisions():
    from torchvision.transforms import TrivialAugmentWide

    for name, (amounts, _) in TrivialAugmentWide()._augmentation_space(31).items():
        expected = (amounts / (255 if name == "Solarize" else 1)).expand(31).tolist()
        assert [wide_operation(name, level / 30, 1)[1] for level in range(31)] == pytest.approx(expected, abs=1e-5)


@given(st.integers(0, 2**32), st.sampled_from(["cifar", "imagenet"]), st.integers(8, 20))
def test_prime_repeats_from_its_generator_and_stays_in_range(seed, strengths, width):
    images = torch.rand(3, 3, 12, width, generator=seeded())
    mixed = prime.prime(images, prime.STRENGTHS[strengths], seeded(seed))
    assert mixed.equal(prime.prime(images, prime.STRENGTHS[strengths], seeded(seed)))
    assert not mixed.equal(images)
    assert -1e-6 <= mixed.min() <= mixed.max() <= 1 + 1e-6


def test_primes_colour_map_keeps_black_and_white_and_has_the_stated_variance():
    images = torch.tensor([0, 0.5, 1]).expand(20_000, 3, 1, 3)
    strengths = prime.Strengths(3, 1, 0.001, None)  # one frequency, so grey moves by its amplitude
    mapped = prime.random_colour_map(images, strengths, seeded())
    generator = seeded()
    torch.randint(1, 2, (), generator=generator)
    assert mapped[..., 1].var().item() == pytest.approx(0.001 * torch.rand((), generator=generator).item(), rel=0.03)
    torch.testing.assert_close(mapped[..., ::2], images[..., ::2])


def test_primes_warp_keeps_the_border_and_moves_all_images_alike():
    images = batch().images[:1].repeat(2, 1, 1, 1)
    warped = prime.random_warp(images, prime.STRENGTHS["cifar"], seeded())
    assert warped[0].equal(warped[1])
    assert (warped - images).abs().max() > 0.05
    torch.testing.assert_close(warped[:, :, [0, -1]], images[:, :, [0, -1]], atol=1e-3, rtol=0)


def test_primes_filter_has_its_one_in_the_centre():
    dots = torch.zeros(4000, 3, 3, 3)
    dots[:, :, 1, 1] = 0.01
    means = prime.random_filter(dots, prime.STRENGTHS["cifar"], seeded()).mean((0, 1)).flatten()
    assert means.argmax() == 4


def test_advsts_operations():
    images = batch().images

    def changed(name, *values):
        return learnable.OPERATIONS[name].apply(
            images, torch.tensor(values).float().view(1, -1, 1, 1).expand(4, -1, 1, 1)
        )

    hue, saturation, value = colorsys.rgb_to_hsv(*images[0, :, 0, 0].tolist())
    expected = colorsys.hsv_to_rgb((hue + 1 / math.tau) % 1, saturation - 0.1, value - 0.05)
    assert changed("hsv", 1, -0.1, -0.05)[0, :, 0, 0].tolist() == pytest.approx(expected, abs=1e-5)
    torch.testing.assert_close(changed("rotate", 0.25), images.rot90(1, (2, 3)))
    torch.testing.assert_close(changed("translate", 0.625, 0)[..., 1:], images[..., :-1])
    torch.testing.assert_close(changed("invert", 7), 1 - images)
    torch.testing.assert_close(changed("solarize", 0), torch.minimum(images, 1 - images))
    for name, values in {"shear": (0, 0), "scale": (1,), "sharpness": (1,), "contrast": (1,)}.items():
        torch.testing.assert_close(changed(name, *values), images)


def test_a_chain_has_one_to_three_operations_and_hsv_only_first():
    torch.manual_seed(0)
    chains = [learnable.draw_chain() for _ in range(600)]
    assert np.bincount(list(map(len, chains)))[1:].tolist() == pytest.approx([200] * 3, abs=40)
    assert all(len(set(chain)) == len(chain) and learnable.OPERATIONS["hsv"] not in chain[1:] for chain in chains)


def test_advsts_ascent_makes_images_harder(monkeypatch):
    monkeypatch.setattr("sdgbench.orchestrator.methods.advst.draw_chain", lambda: [learnable.OPERATIONS["hsv"]])
    images, labels, losses = batch().images, batch().labels, []
    for rate in (1e-9, 0.01):
        method = AdvST(setup(), inner_lr=rate, distance_weight=0, entropy_weight=0)
        losses.append(cross_entropy(method.model(method.altered(method.model, images, labels)), labels))
    assert losses[1] > losses[0]


def test_advsts_pool_drops_the_source_and_keeps_what_it_made():
    method, (images, labels) = AdvST(setup(steps=2), rounds=2, pool=1, inner_steps=1), (batch().images, batch().labels)
    method.begin_step(0, None)
    assert method.substitute(images, labels, torch.arange(4)).equal(images)
    method.begin_step(1, None)
    made = method.substitute(images, labels, torch.arange(4))
    assert not made.equal(images)
    assert method.substitute(images.flip(0), labels.flip(0), torch.arange(4).flip(0)).equal(made.flip(0))


def test_advst_keeps_changes_that_8_bits_would_erase(monkeypatch):
    monkeypatch.setattr(AdvST, "altered", lambda self, network, images, labels: images + 0.001)
    method, black = AdvST(setup(steps=2), rounds=2, pool=1), torch.zeros_like(batch().images)
    method.begin_step(1, None)
    for _ in ("made", "read back"):
        seen = method.substitute(black, batch().labels, torch.arange(4))
        torch.testing.assert_close(seen, black + 0.001, atol=1e-6, rtol=0)


@pytest.mark.parametrize("shape", [(16, 16), (20, 48), (64, 64)])
def test_advsts_cutout_is_made_of_whole_squares(shape):
    torch.manual_seed(0)
    for _ in range(20):
        holes = learnable.OPERATIONS["cutout"].apply(torch.zeros(1, 3, *shape), torch.ones(1, 3, 1, 1))[:, :1]
        corners = (avg_pool2d(holes, 16, stride=1) == 1).float()
        assert holes.any()
        assert conv_transpose2d(corners, torch.ones(1, 1, 16, 16)).gt(0.5).equal(holes.bool())


def test_advsts_contrastive_loss_has_its_authors_two_small_terms():
    similarity = math.exp(-1 / 0.07)  # of two vectors at a right angle; an exact softmax would give a loss of 0
    loss = contrastive_loss(torch.eye(2), torch.tensor([0, 0]))
    assert loss.item() == pytest.approx(-math.log(similarity / (similarity + 1e-6) + 1e-6), rel=1e-5)
    opposite = contrastive_loss(torch.tensor([[1.0, 0], [-1, 0], [0, 1]]), torch.tensor([0, 0, 1]))
    assert opposite.item() == pytest.approx(-2 / 3 * math.log(1e-6 + similarity**2 / (similarity + 1e-6)), rel=1e-4)


def test_an_image_without_a_positive_adds_nothing_to_the_contrastive_loss():
    projected = torch.tensor([[1.0, 0], [0.8, 0.6], [0.6, 0.8]])
    expected = sum(
        -math.log(math.exp(0.8 / 0.07) / (math.exp(0.8 / 0.07) + math.exp(other / 0.07))) for other in (0.6, 0.96)
    )
    assert contrastive_loss(projected, torch.tensor([0, 0, 1])).item() == pytest.approx(expected / 3, rel=1e-4)


@pytest.mark.parametrize("seed", [None, 0, 1, 2, 3])
def test_an_edge_map_is_a_thin_black_outline_on_white(seed):
    square = np.zeros((3, 32, 32), np.float32)
    square[:, 8:24, 8:24] = 1
    rows, columns = np.nonzero(~edge_map(square, seed))
    assert set(np.maximum(abs(rows - 15.5), abs(columns - 15.5))) <= {6.5, 7.5, 8.5}
    assert 48 <= len(rows) <= 140
    assert edge_map(np.zeros((3, 8, 8), np.float32), seed).all()


def test_shape_biased_training_and_testing():
    method, images, labels = ShapeBiased(setup(), edge_weight=0.5), batch().images, batch().labels
    model, (edges,) = method.model, edge_views(batch())
    expected = (cross_entropy(model(images), labels) + 0.5 * cross_entropy(model(edges), labels)) / 2
    torch.testing.assert_close(method.losses(batch())["total"], expected)
    fixed = torch.tensor(np.stack([edge_map(image) for image in images.numpy()])).float()[:, None].expand(-1, 3, -1, -1)
    product = model(images).softmax(1) ** 0.75 * model(fixed).softmax(1) ** 0.25
    torch.testing.assert_close(
        EdgeMaps(model, image_weight=0.75).predict(images).softmax(1), product / product.sum(1, True)
    )


def test_the_route_e_sees_an_edge_map():
    *_, (edges, perturbed) = CPerb(setup(), routes=("O", "I", "E")).views(batch())
    assert (edges.equal(edge_views(batch())[0]), perturbed) == (True, [False])


@pytest.mark.slow
def test_edge_maps_that_are_made_ahead_are_the_same():
    ((prepared,),) = with_edges_ahead(iter([[batch()]]), 2, 1, is_on_card=True)
    torch.testing.assert_close(edge_views(prepared, 2), edge_views(batch(), 2))
