import json
import math
from pathlib import Path

import pytest
import torch

from sdgbench.models.digitnet import DigitNet
from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.methods.networks.generators import AdaINGenerator, CycleGenerator, Generated, STNGenerator
from sdgbench.orchestrator.methods.pden import (
    PDEN,
    Domain,
    adversarial_loss,
    diversity_loss,
    generator_losses,
    infonce_loss,
)

REFERENCE = json.loads(Path(__file__).with_name("pden.json").read_text())
PLAIN = (0, 0, 0), (1, 1, 1)


def pden(step, **settings):
    """10 steps of pre-training, then three stages of 4."""
    torch.manual_seed(0)
    setup = Setup(DigitNet(10, PLAIN), torch.nn.Identity(), flip=False, steps=10)
    method = PDEN(setup, generators=3, stage_length=0.4, **settings)
    method.begin_step(step, None)
    return method


def batch():
    generator = torch.Generator().manual_seed(1)
    return Batch(torch.rand(4, 3, 32, 32, generator=generator), torch.tensor([3, 1, 4, 1]), generator)


def weights(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])


def test_the_contrastive_losses_equal_those_of_the_released_code():
    z = torch.tensor(REFERENCE["z"]).transpose(0, 1)
    assert infonce_loss(z).item() == pytest.approx(REFERENCE["l_nce"], rel=1e-5)
    assert adversarial_loss(z[:2]).item() == pytest.approx(REFERENCE["l_adv"], rel=1e-5)


def test_the_adversarial_loss_stays_finite_when_a_positive_takes_everything():
    z = torch.tensor([[[1.0, 0], [-1, 0]]] * 2, requires_grad=True)
    adversarial_loss(z).backward()
    assert z.grad.isfinite().all()


def test_diversity_is_capped_for_each_image():
    one = torch.zeros(2, 1, 1, 2)
    other = torch.tensor([[0.1, -0.3], [1.0, 0.8]]).view(2, 1, 1, 2)
    assert diversity_loss(one, other).item() == pytest.approx(-(0.2 + 0.5) / 2)


def test_the_cycle_loss_is_the_mean_squared_error_of_the_restored_image():
    domain = Domain(stn=False)
    for parameter in domain.cycle.parameters():
        parameter.data.zero_()  # so that it gives sigmoid(0) everywhere
    images = torch.cat([torch.zeros(1, 3, 8, 8), torch.full((1, 3, 8, 8), 0.6)])
    losses = generator_losses(domain, images, domain.generator(images))
    assert losses["cycle"].item() == pytest.approx((0.5**2 + 0.1**2) / 2)


@pytest.mark.parametrize(("step", "views"), [(10, 2), (14, 4)])
def test_the_task_nets_losses_on_a_net_that_sees_nothing(step, views):
    method = pden(step)
    for parameter in method.model.parameters():
        parameter.data.zero_()
    losses = method.losses(batch())
    # Ten equal logits for each view, and one projection for all views of all 4 images.
    assert losses["generator/classification"].item() == pytest.approx(math.log(10))
    assert losses["total"].item() == pytest.approx(views * math.log(10) + math.log(4 * views - 1), rel=1e-4)
    assert losses["generator/adversarial"].item() == pytest.approx(-math.log(6 / 7), rel=1e-4)


def test_the_networks_have_the_released_sizes():
    assert len(weights(DigitNet(10, PLAIN))) + len(weights(pden(0).projection)) == 4_678_666
    assert len(weights(AdaINGenerator())) == 26_019
    assert len(weights(CycleGenerator())) == 26_019 - 704


def test_adain_restyles_the_normalised_code():
    generator, images, noise = AdaINGenerator(), torch.rand(2, 3, 9, 7), torch.randn(2, 10)
    gamma, beta = generator.style(noise).view(2, 2, 32, 1, 1).unbind(1)
    expected = generator.decoder((1 + gamma) * torch.nn.functional.instance_norm(generator.encoder(images)) + beta)
    torch.testing.assert_close(generator.generate(images, noise).images, expected)


def test_the_stn_starts_as_the_identity_and_interpolates_its_matrix():
    generator, images = STNGenerator(), torch.rand(1, 3, 8, 8)
    torch.testing.assert_close(generator(images).images, images)
    two_pixels = Generated(None, torch.tensor([[[1, 0, 0.5], [0, 1, 0]]]))
    halfway = generator.between(images, two_pixels, torch.tensor([0.5]))
    torch.testing.assert_close(halfway[..., :-1], images[..., 1:])


@pytest.mark.parametrize("generator", ["adain", "stn"])
def test_each_loss_moves_only_its_own_network(generator):
    method = pden(14, generator=generator)
    before = [weights(part) for part in (method.model, method.projection, *method.domains)]
    losses = method.losses(batch())
    after = [weights(part) for part in (method.model, method.projection, *method.domains)]
    assert [not a.equal(b) for a, b in zip(before, after, strict=True)] == [False, False, False, True, False]
    assert all(parameter.grad is None for parameter in method.parameters())

    losses["total"].backward(inputs=method.trained_parameters())
    assert all(p.grad.any() for part in (method.model, method.projection) for p in part.parameters())
    assert all(parameter.grad is None for parameter in method.domains.parameters())


def test_the_generator_descends_the_weighted_sum_of_its_losses(monkeypatch):
    method, seen = pden(10, w_adv=3, w_cyc=5, w_div=7), []
    monkeypatch.setattr(method.domains[0], "descend", lambda loss, keep_graph: seen.append(loss.item()))
    own = {name.removeprefix("generator/"): loss.item() for name, loss in method.losses(batch()).items()}
    assert seen == pytest.approx(
        [own["classification"] + 3 * own["adversarial"] + 5 * own["cycle"] + 7 * own["diversity"]]
    )


def test_each_generator_learns_in_the_first_half_of_its_own_stage():
    method, moved = pden(0), []
    for step in range(9, 22):
        method.begin_step(step, None)
        before = [weights(domain) for domain in method.domains]
        method.losses(batch())
        moved.append([k for k, domain in enumerate(method.domains) if not weights(domain).equal(before[k])])
    assert moved == [[], [0], [0], [], [], [1], [1], [], [], [2], [2], [], []]


def test_later_stages_revisit_every_earlier_domain_and_no_other():
    method = pden(18)
    for k, domain in enumerate(method.domains):
        last = domain.net.generator.decoder[2]
        last.weight.data.zero_()
        last.bias.data.fill_(torch.logit(torch.tensor(0.25 * (k + 1))))
    seen = set()
    for _ in range(20):
        images, old, between = method.source_views(torch.zeros(2, 3, 8, 8), stage=2)
        seen.add(round(old.mean().item(), 3))
        assert ((images < between) & (between < old)).all()
    assert seen == {0.25, 0.5}
