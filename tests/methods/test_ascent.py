"""ADA, ME-ADA and M-ADA."""

import errno
import io
import tempfile
from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, interpolate, mse_loss

from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods import m_ada
from sdgbench.orchestrator.methods.ada import ADA
from sdgbench.orchestrator.methods.base import Batch, Context, Setup
from sdgbench.orchestrator.methods.common.disk_tensors import DiskTensorList
from sdgbench.orchestrator.methods.m_ada import MADA, fit_autoencoder
from sdgbench.orchestrator.methods.me_ada import MEADA
from sdgbench.orchestrator.methods.networks.autoencoder import AutoEncoder, thumbnails


class Segmenter(ConvNet):
    segments = True

    def forward(self, images):
        return self.outputs(images)[1]

    def outputs(self, images):
        features = self.before(images, "layer3")
        coarse = self.classifier(features.movedim(1, 3)).movedim(3, 1)
        return self.pool(features), interpolate(coarse, images.shape[2:], mode="bilinear")


class Images:
    def __init__(self, count, masks=False):
        generator = torch.Generator().manual_seed(1)
        self.images = torch.randint(256, (count, 3, 8, 8), generator=generator) / 255
        self.labels = torch.randint(4, (count, 8, 8) if masks else (count,), generator=generator)

    def __len__(self):
        return len(self.images)

    def load(self, indices):
        return self.images[indices], self.labels[indices]


def build(cls, backbone=ConvNet, flip=False, **settings):
    torch.manual_seed(0)
    model = backbone(4, ((0.5,) * 3, (0.25,) * 3))
    for weight in model.parameters():
        if weight.dim() > 1:
            nn.init.kaiming_normal_(weight)  # the default would leave the images almost no gradient
    return cls(Setup(model, nn.Identity(), flip, steps=10, image_shape=(8, 8)), **settings)


def published_ascent(model, images, labels, steps, rate, distance_weight, extra=lambda images, logits: 0):
    """As the references do it: SGD on a batch of normalised images, with every term a batch mean."""
    model = deepcopy(model).eval()
    anchor = model.embed(images).detach()
    normalised = ((images - 0.5) / 0.25).requires_grad_()
    optimiser = torch.optim.SGD([normalised], rate, maximize=True)
    for _ in range(steps):
        moved = normalised * 0.25 + 0.5
        embedded, logits = model.outputs(moved)
        optimiser.zero_grad()
        (cross_entropy(logits, labels) - distance_weight * mse_loss(embedded, anchor) + extra(moved, logits)).backward()
        optimiser.step()
    return normalised.detach() * 0.25 + 0.5


@pytest.mark.parametrize("backbone", [ConvNet, Segmenter])
@pytest.mark.parametrize(("cls", "entropy_weight"), [(ADA, 0), (MEADA, 10)])
def test_ascent_is_the_published_one_however_images_are_grouped(cls, entropy_weight, backbone):
    def entropy(_, logits):
        return entropy_weight * torch.distributions.Categorical(logits=logits.movedim(1, -1)).entropy().mean()

    method, source = (
        build(cls, backbone, inner_steps=3, inner_lr=2 / 4, distance_weight=30),
        Images(4, backbone.segments),
    )
    before = deepcopy(method.model.state_dict())
    expected = published_ascent(method.model, source.images, source.labels, 3, 2, 30, entropy)
    assert (expected - source.images).abs().max() > 1e-3
    for rows in ([0, 1, 2, 3], [2]):
        moved = method.ascend(method.model, *source.load(rows), method.bonus)
        torch.testing.assert_close(moved, expected[rows], atol=2e-6, rtol=0)
    torch.testing.assert_close(method.model.state_dict(), before, atol=0, rtol=0)
    assert method.model.training
    assert all(weight.grad is None for weight in method.parameters())


def test_each_of_adas_phases_appends_one_unclipped_copy_made_from_the_set_so_far():
    method, source = build(ADA, phases=3, interval=0.2, inner_steps=2, inner_lr=20), Images(12)
    sets, every = [source.images], list(range(12))
    for step in range(10):
        method.begin_step(step, source)
        if step in (2, 4, 6):
            drawn = torch.stack(sets)[method.parents[-1], every]
            sets.append(published_ascent(method.model, drawn, source.labels, 2, 20 * 12, 1).half().float())
        method.model.classifier.weight.data += 0.1 * torch.randn(4, 64)
    assert sets[1].min() < 0 < 1 < sets[1].max()
    for version in (3, 0, 1, 2):
        made = method.versions(source.images, source.labels, every, [version] * 12)
        torch.testing.assert_close(made, sets[version], atol=5e-3, rtol=0)


def test_adas_six_phases_leave_a_seventh_original_and_ascend_an_image_1_6_times():
    method, source = build(ADA, phases=6, interval=0.1), range(5000)
    for step in range(10):
        method.begin_step(step, source)

    def ascents(index, version):
        return version and 1 + ascents(index, method.origin(index, version)[1])

    counts = [ascents(index, version) for index in source for version in range(method.version_count())]
    assert len(counts) == 7 * 5000
    assert sum(counts) / len(counts) == pytest.approx(1.6, abs=0.03)


def test_me_adas_versions_are_the_set_that_doubling_at_each_phase_would_make(monkeypatch):
    method, source = build(MEADA, phases=2, interval=0.3, inner_steps=2, inner_lr=20, entropy_weight=0), Images(3)
    doubled = source.images
    for step in range(10):
        method.begin_step(step, source)
        if step in (3, 6):
            labels = source.labels.repeat(len(doubled) // 3)
            moved = published_ascent(method.model, doubled, labels, 2, 20 * len(doubled), 1)
            doubled = torch.cat([doubled, moved.clamp(0, 1).half().float()])
        method.model.classifier.weight.data += 0.1 * torch.randn(4, 64)  # training goes on
    assert (doubled[3:].view(3, 3, -1) - source.images.flatten(1)).abs().amax(dim=2).min() > 0.05

    def check(versions):
        made = method.versions(source.images, source.labels, [0, 1, 2], versions)
        torch.testing.assert_close(made, doubled[3 * torch.tensor(versions) + torch.arange(3)], atol=2e-3, rtol=0)

    for versions in ([3, 0, 2], [2, 3, 1], [0, 2, 3]):
        check(versions)
    monkeypatch.setattr(method, "ascend", None)  # all are stored by now, some as the start of a later one
    for version in range(4):
        check([version] * 3)


@pytest.mark.parametrize(("cls", "last"), [(ADA, 3), (MEADA, 4)])
def test_every_version_is_as_likely_and_none_comes_before_its_phase(cls, last, monkeypatch):
    method = build(cls, phases=2, interval=0.3)
    monkeypatch.setattr(method, "versions", lambda images, labels, indices, versions: torch.tensor(versions))
    for step, count in enumerate([1, 1, 1, 2, 2, 2, last, last]):
        method.begin_step(step, range(4000))
        shares = method.substitute(None, None, torch.arange(4000)).bincount() / 4000
        assert shares.tolist() == pytest.approx([1 / count] * count, abs=0.03)


def test_a_version_that_is_not_finite_reaches_the_loss():
    method, source = build(ADA, phases=1, inner_steps=1), Images(2)
    method.model.classifier.weight.data.fill_(torch.nan)
    method.begin_step(1, source)
    assert method.versions(source.images, source.labels, [0, 1], [1, 1]).isnan().all()


def test_planning_refuses_phases_past_the_end_and_fresh_crops():
    context = Context("imagenet", "classification", ConvNet, (32, 32), 8, fresh_crops=True)
    with pytest.raises(InputError, match="do not fit"):
        MADA.complete({"phases": 4, "interval": 0.25}, context)
    assert "random crops" in MEADA.obstacle({}, context)


def test_m_ada_ascends_away_from_the_auto_encoders_reconstruction(monkeypatch):
    method, source = build(MADA, phases=1, inner_steps=3, inner_lr=1, relaxation_weight=1e6), Images(1)
    autoencoder = AutoEncoder().requires_grad_(False)
    monkeypatch.setattr(m_ada, "fit_autoencoder", lambda *_: autoencoder)

    def relaxation(moved, _):
        return 1e6 * mse_loss(autoencoder(moved), autoencoder(source.images))

    method.begin_step(1, source)
    expected = published_ascent(method.model, source.images, source.labels, 3, 1, 1, relaxation)
    torch.testing.assert_close(method.generated(torch.arange(1))[0], expected, atol=1e-3, rtol=1e-3)
    assert (expected - published_ascent(method.model, source.images, source.labels, 3, 1, 1)).abs().max() > 0.01


def test_m_adas_later_domains_shrink_and_build_on_earlier_ones(monkeypatch):
    method, source = build(MADA, domain_images=36), Images(40)
    source.images, source.labels = torch.zeros_like(source.images), torch.arange(40)
    fitted = []

    def fit(load, chosen, *_):
        fitted.append(load(chosen)[0][:, 0, 0, 0].long().bincount().tolist())
        return nn.Identity()

    monkeypatch.setattr(m_ada, "fit_autoencoder", fit)
    monkeypatch.setattr(method, "ascend", lambda model, images, *_: images + 1)  # counts an image's ascents
    for step in range(10):
        method.begin_step(step, source)
    counts = [method.generated(domain)[0][:, 0, 0, 0].long().bincount().tolist() for domain in method.domains]
    assert counts[:2] == [[0, 36], [0, 9, 9]]
    assert (counts[2][1], sum(counts[2])) == (4, 12)
    assert fitted == [[36], *counts[:2]]
    assert len(method.generated(method.domains[0])[1].unique()) == 36


def test_m_adas_gradient_goes_through_the_inner_step(monkeypatch):
    method, source = build(MADA, meta_lr=0.1).double(), Images(8)
    images, labels = source.images.double(), source.labels
    method.domains.append(method._images.extend(images[4:]))
    monkeypatch.setattr(method, "generated", lambda places: (images[4:], labels[4:]))
    direction = [torch.randn_like(weight) for weight in method.parameters()]

    def literal(distance):
        model = deepcopy(method.model)
        for weight, change in zip(model.parameters(), direction, strict=True):
            weight.data += distance * change
        meta_train = cross_entropy(model(images[:4]), labels[:4])
        meta_train.backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
        return (meta_train + cross_entropy(model(images[4:]), labels[4:])).item() / 2

    value, derivative = literal(0), (literal(1e-8) - literal(-1e-8)) / 2e-8
    total = method.losses(Batch(images[:4], labels[:4], torch.Generator()))["total"]
    slopes = torch.autograd.grad(total, list(method.parameters()))
    assert total.item() == pytest.approx(value)
    assert sum((a * b).sum().item() for a, b in zip(slopes, direction, strict=True)) == pytest.approx(derivative, 1e-4)


def test_m_ada_mirrors_generated_masks_with_their_images(monkeypatch):
    method, source = build(MADA, Segmenter, flip=True, phases=1, autoencoder_epochs=1), Images(1, masks=True)
    monkeypatch.setattr(method, "ascend", lambda model, images, *_: images)
    source.images[:, 0] = source.labels / 4
    method.begin_step(1, source)
    seen = []
    method.model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    method.cross_entropy.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[1]))
    method.losses(Batch(*source.load([0] * 8), torch.Generator().manual_seed(0)))
    images, masks = seen[2:]
    assert torch.equal(images[:, 0] * 4, masks)
    assert len(masks.unique(dim=0)) == 2


def test_the_auto_encoder_learns_its_domain_at_any_size():
    torch.manual_seed(0)
    source = Images(4)
    source.images = torch.tensor([0.1, 0.9]).repeat(2).view(4, 1, 1, 1).expand(4, 3, 48, 80)
    autoencoder = fit_autoencoder(source.load, torch.arange(4), 60, torch.device("cpu"))
    # The best constant answer has an error of 0.16.
    assert mse_loss(autoencoder(source.images), thumbnails(source.images)) < 0.05


def test_the_disk_list_returns_what_was_stored_and_nothing_else():
    stored, rows = DiskTensorList(torch.uint8), torch.arange(120).view(5, 3, 2, 4)
    assert stored.extend(rows[:2].contiguous(memory_format=torch.channels_last)) == range(2)
    assert stored.read([0]).tolist() == rows[:1].tolist()
    assert stored.extend(rows[2:]) == range(2, 5)
    assert stored.read([4, 1, 2, 1]).tolist() == rows[[4, 1, 2, 1]].tolist()
    with pytest.raises(IndexError):
        stored.read([5])
    with pytest.raises(ValueError, match="cannot take"):
        stored.extend(rows.mT)


def test_a_full_disk_names_the_way_out(monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", Full)
    with pytest.raises(OSError, match=r"No space left.*TMPDIR"):
        DiskTensorList(torch.uint8).extend(torch.zeros(1, 2))
