"""The methods of DomainBed's table, against their definitions worked out in NumPy or with plain autograd."""

import math
from copy import deepcopy
from itertools import combinations, permutations

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax
from torch import nn
from torch.nn.functional import cross_entropy

from sdgbench.models.backbone import Backbone
from sdgbench.models.convnet import ConvNet
from sdgbench.models.layers import frozen_batch_norm
from sdgbench.models.trained_weights import reorder_classes
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.methods import sagnet
from sdgbench.orchestrator.methods.base import Batch, Setup
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.registry.catalog import METHODS
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.inputs import Dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.trainer import Trainer
from sdgbench.perturbations.feature.mixstyle import CrossDomainMixStyle

PLAIN = (0, 0, 0), (1, 1, 1)
RECIPE = Recipe(
    batch_size=12, steps=10, optimiser="adam", lr=0.05, weight_decay=0.1, schedule="constant", image_size=8, flip=False
)
RANDOM = np.random.RandomState(0)
IMAGES = RANDOM.uniform(size=(12, 3, 1, 1)).astype(np.float32)
LABELS = np.array([0, 1, 2, 2, 1, 1, 0, 0, 2, 1, 1, 1])
DOMAINS = np.arange(12) % 3
OWN = [np.flatnonzero(number == DOMAINS) for number in range(3)]
EMBEDDING, WEIGHT, BIAS = RANDOM.normal(size=(5, 3)), RANDOM.normal(size=(3, 5)), RANDOM.normal(size=3)
FEATURES = IMAGES[:, :, 0, 0] @ EMBEDDING.T
LOGITS = FEATURES @ WEIGHT.T + BIAS


class Linear(Backbone):
    strides = {"layer": 1}  # noqa: RUF012
    default_position = "layer"

    def __init__(self):
        super().__init__(3, PLAIN)
        self.net = nn.ModuleDict({"layer": nn.Conv2d(3, 5, 1, bias=False), "fc": nn.Linear(5, 3)})
        for parameter, values in zip(self.parameters(), (EMBEDDING, WEIGHT, BIAS), strict=True):
            parameter.data = torch.tensor(values).float().view_as(parameter)

    @property
    def classifier(self):
        return self.net["fc"]

    def stages(self):
        return {"layer": [self.net["layer"]]}


def built(name, model=None, **settings):
    torch.manual_seed(0)
    return METHODS[name](
        Setup(model or Linear(), nn.Identity(), False, steps=10, image_shape=(1, 1), sources=3, recipe=RECIPE),
        **settings,
    )


def batch():
    return Batch(torch.tensor(IMAGES), torch.tensor(LABELS), torch.Generator(), domains=torch.tensor(DOMAINS))


def total(method, step=0):
    method.begin_step(step, None)
    return pytest.approx(method.losses(batch())["total"].item(), rel=2e-5, abs=1e-6)


def risk(logits, labels):
    return -log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean()


RISKS = np.array([risk(LOGITS[own], LABELS[own]) for own in OWN])


def test_irm_multiplies_two_halves_slopes_and_raises_their_weight_on_time():
    def slope(rows):
        return (risk(1.0001 * LOGITS[rows], LABELS[rows]) - risk(0.9999 * LOGITS[rows], LABELS[rows])) / 0.0002

    penalty, method = np.mean([slope(own[::2]) * slope(own[1::2]) for own in OWN]), built("irm", anneal_steps=4)
    assert RISKS.mean() + penalty == total(method, 3)
    assert RISKS.mean() + 100 * penalty == total(method, 4)
    assert [step for step in range(10) if method.restarts_optimiser(step)] == [4]


def test_the_penalties_start_where_domainbeds_do():
    setup = Setup(Linear(), nn.Identity(), False, steps=5001, sources=3)
    assert [METHODS[name](setup).anneal_steps for name in ("irm", "vrex", "fishr")] == [500, 500, 1500]


def test_vrex_and_sd():
    assert RISKS.mean() + RISKS.var() == total(built("vrex"), 0)
    assert RISKS.mean() + 10 * RISKS.var() == total(built("vrex"), 1)
    assert RISKS.mean() + 0.1 * np.mean(LOGITS**2) == total(built("sd"))


@pytest.mark.parametrize("divides", [False, True])
def test_groupdro_carries_its_weights_from_step_to_step(divides):
    method, weights = built("groupdro", shift_rate=0.7, divides_loss=divides), np.ones(3)
    for step in range(2):
        weights = weights * np.exp(0.7 * RISKS) / (weights * np.exp(0.7 * RISKS)).sum()
        assert weights @ RISKS / (3 if divides else 1) == total(method, step)


def test_coral_and_mmd():
    def coral(a, b):
        return np.mean((a.mean(0) - b.mean(0)) ** 2) + np.mean((np.cov(a.T) - np.cov(b.T)) ** 2)

    def kernel(a, b):
        return np.mean([sum(math.exp(-(10.0**c) * np.sum((x - y) ** 2)) for c in range(-3, 4)) for x in a for y in b])

    pairs = list(combinations([FEATURES[own] for own in OWN], 2))
    assert RISKS.mean() + 2 * np.mean([coral(*pair) for pair in pairs]) == total(built("coral", gamma=2))
    discrepancy = np.mean([kernel(a, a) + kernel(b, b) - 2 * kernel(a, b) for a, b in pairs])
    assert RISKS.mean() + 2 * discrepancy == total(built("mmd", gamma=2))


def test_fishr_matches_running_variances_of_each_images_gradient():
    errors = softmax(LOGITS, axis=1) - np.eye(3)[LABELS]
    each = np.array(
        [[*np.outer(error, features).flat, *error] for error, features in zip(errors, FEATURES, strict=True)]
    )
    variances, method = np.array([each[own].var(axis=0) for own in OWN]), built("fishr", anneal_steps=1, smoothing=0.9)
    assert RISKS.mean() == total(method, 0)
    used = (0.9 * 0.1 * variances + 0.1 * variances) / 0.1
    assert RISKS.mean() + 1000 * np.mean((used - used.mean(axis=0)) ** 2) == total(method, 1)


def test_mixup_blends_a_ring_of_sources():
    method = built("domain-mixup", concentration=1.0)
    torch.manual_seed(3)
    order, shares = torch.randperm(3).tolist(), torch.distributions.Beta(1.0, 1.0).sample((3,)).tolist()
    expected = []
    for place, share in enumerate(shares):
        i, j = OWN[order[place]], OWN[order[(place + 1) % 3]]
        logits = share * LOGITS[i] + (1 - share) * LOGITS[j]  # the network is linear
        expected.append(share * risk(logits, LABELS[i]) + (1 - share) * risk(logits, LABELS[j]))
    torch.manual_seed(3)
    assert np.mean(expected) == total(method)


def test_mldg_adds_the_gradient_after_a_new_adams_step():
    method, images, labels = built("mldg", meta_weight=0.5), batch().images, batch().labels
    torch.manual_seed(1)
    order, expected = torch.randperm(3).tolist(), [0, 0, 0]
    for place in range(3):
        i, j, copy = OWN[order[place]], OWN[order[(place + 1) % 3]], Linear()
        cross_entropy(copy(images[i]), labels[i]).backward()
        first = [each.grad.clone() for each in copy.parameters()]
        torch.optim.Adam(copy.parameters(), 0.05, weight_decay=0.1).step()
        second = torch.autograd.grad(cross_entropy(copy(images[j]), labels[j]), list(copy.parameters()))
        expected = [so_far + (a + 0.5 * b) / 3 for so_far, a, b in zip(expected, first, second, strict=True)]
    torch.manual_seed(1)
    method.losses(batch())["total"].backward()
    torch.testing.assert_close([each.grad for each in method.parameters()], expected)


@pytest.mark.parametrize("name", ["dann", "cdann"])
@pytest.mark.parametrize("applies", [False, True])
def test_the_adversaries(name, applies):
    method = built(
        name,
        adversarial_weight=2,
        discriminator_depth=2,
        discriminator_width=4,
        gradient_penalty=3,
        applies_penalty=applies,
    )
    first, offset, second, bias, *classes = (each.detach().numpy() for each in method.discriminator.parameters())
    hidden = np.maximum((FEATURES + (classes[0][LABELS] if classes else 0)) @ first.T + offset, 0)
    logits = hidden @ second.T + bias
    weights = 1 / (3 * np.bincount(LABELS)[LABELS]) if classes else np.full(12, 1 / 12)
    slopes = ((softmax(logits, axis=1) - np.eye(3)[DOMAINS]) @ second * (hidden > 0)) @ first
    loss = -weights @ log_softmax(logits, axis=1)[np.arange(12), DOMAINS] + applies * 3 * np.mean(
        np.sum(slopes**2, axis=1)
    )
    assert RISKS.mean() - 2 * loss == total(method)


@pytest.fixture
def trainer(cache):
    def make(method, **settings):
        content = {
            "benchmark": "demo",
            "source": "plain+noisy",
            "method": method,
            "optimiser": "adam",
            "train_images": 16,
        }
        (run,) = make_plan(content | settings, scale="smoke").runs
        return Trainer(
            run.spec, Dataset(run.spec.benchmark, None), WorkerConfig(None, Cache(cache)), Device.named("cpu")
        )

    return make


def adam_steps(trainer):
    return [int(state["step"]) for state in trainer.state_dict()["optimiser"]["state"].values()]


def test_each_step_of_dann_moves_one_side(trainer):
    training, moved = trainer("dann", discriminator_steps=2, steps=6), []
    sides = training.method.model.classifier.weight, next(training.method.discriminator.parameters())
    for _ in range(6):
        before = [side.clone() for side in sides]
        training.step()
        moved.append([not side.equal(old) for side, old in zip(sides, before, strict=True)])
    assert moved == [[False, True], [True, False], [False, True], [False, True], [True, False], [False, True]]


def test_adam_restarts_with_the_penalty(trainer):
    training, counts = trainer("irm", anneal_steps=2), []
    for _ in range(4):
        training.step()
        counts.append(adam_steps(training)[0])
    assert counts == [1, 2, 1, 2]


def test_sagnet_updates_its_features_twice_and_each_classifier_once(trainer):
    training = trainer("sagnet")
    training.step()
    assert sorted(set(adam_steps(training))) == [1, 2]
    assert adam_steps(training).count(1) == 2
    assert [int(state["step"]) for state in training.method.style.optimiser.state.values()] == [1, 1]


def test_sagnets_three_losses(monkeypatch):
    partners, method = np.roll(np.arange(12), 5), built("sagnet", adversarial_weight=0.3)
    monkeypatch.setattr(sagnet, "_partners", lambda _: torch.tensor(partners))
    mean, variance = FEATURES.mean(axis=1, keepdims=True), FEATURES.var(axis=1, ddof=1, keepdims=True)
    content = (FEATURES - mean) / np.sqrt(variance + 1e-5)
    torch.manual_seed(2)
    own = torch.rand(12, 1).numpy()
    mixed = (
        content * np.sqrt(own * variance + (1 - own) * variance[partners] + 1e-5)
        + own * mean
        + (1 - own) * mean[partners]
    )
    torch.manual_seed(2)
    assert risk(mixed @ WEIGHT.T + BIAS, LABELS) == total(method)

    def style_logits():
        weight, bias = (each.detach().numpy() for each in method.style.parameters())
        return (content[partners] * np.sqrt(variance + 1e-5) + mean) @ weight.T + bias

    before, losses = style_logits(), method.further_losses(batch())
    assert losses["style"].item() == pytest.approx(risk(before, LABELS), rel=1e-5)
    assert losses["total"].item() == pytest.approx(-0.3 * log_softmax(style_logits(), axis=1).mean(), rel=1e-5)


def test_rsc_mutes_the_top_features_of_the_images_that_lose_most():
    slopes = WEIGHT[LABELS]
    muted = FEATURES * (slopes < np.percentile(slopes, 200 / 3, axis=1, keepdims=True))
    falls = (softmax(LOGITS, axis=1) - softmax(muted @ WEIGHT.T + BIAS, axis=1))[np.arange(12), LABELS]
    features = np.where((falls >= np.percentile(falls, 200 / 3))[:, None], muted, FEATURES)
    assert risk(features @ WEIGHT.T + BIAS, LABELS) == total(built("domainbed-rsc"))


def test_mtl_reads_a_running_mean_and_at_test_time_the_batchs():
    method = built("mtl", batch_weight=0.5)
    _, weight, bias, marginal = (each.detach().numpy() for each in method.parameters())
    for step, share in enumerate([0.5, 0.75]):
        logits = [FEATURES[own] @ weight.T + bias + marginal @ (share * FEATURES[own].mean(axis=0)) for own in OWN]
        assert sum(risk(each, LABELS[own]) for each, own in zip(logits, OWN, strict=True)) == total(method, step)
    expected = FEATURES @ weight.T + bias + marginal @ FEATURES.mean(axis=0)
    assert method.model.eval()(batch().images).detach().numpy() == pytest.approx(expected, abs=1e-5)


def test_the_published_mtl_reads_noise():
    method = built("mtl", noise_for_means=True)
    _, weight, bias, marginal = (each.detach().numpy() for each in method.parameters())
    torch.manual_seed(4)
    noise = torch.randn(3, 4, 5).numpy()
    logits = [FEATURES[own] @ weight.T + bias + noise[number] @ marginal.T for number, own in enumerate(OWN)]
    torch.manual_seed(4)
    assert sum(risk(each, LABELS[own]) for each, own in zip(logits, OWN, strict=True)) == total(method)


@pytest.mark.parametrize("trains", [False, True])
def test_arm_gives_each_source_its_mean_context_as_a_fourth_channel(trains):
    method = built("arm", support_size=4, trains_context=trains)
    context = deepcopy(method.model.net["context_channel"].context)
    maps = context(batch().images).detach().numpy()[:, 0, 0, 0]
    means = np.array([maps[own].mean() for own in OWN])[DOMAINS]
    features = np.c_[IMAGES[:, :, 0, 0], means] @ np.c_[EMBEDDING, EMBEDDING[:, 0]].T
    assert risk(features @ WEIGHT.T + BIAS, LABELS) == total(method)
    assert len(method.trained_parameters()) == 4 + 10 * trains


def test_a_model_that_reads_its_test_batch_meets_the_classes_mixed(trainer, cache):
    from sdgbench.orchestrator.data.framing import Framing
    from sdgbench.orchestrator.data.images import ImageArray
    from sdgbench.orchestrator.training.scorer import _Tested

    images = ImageArray(np.arange(128) // 64, RANDOM.randint(256, size=(128, 16, 16, 3)).astype(np.uint8))
    tested = _Tested(trainer("mtl").method.model.eval(), Framing(16, 16), Cache(cache), Device.named("cpu"))
    labels = [each.tolist() for _, each in tested.logits(images)]
    assert [(len(each), 20 < sum(each) < 44) for each in labels] == [(64, True)] * 2


def test_miro_compares_maps_with_those_of_its_start():
    method = built("miro", penalty_weight=0.5)
    assert RISKS.mean() + 0.5 * math.log(0.1) / 2 == total(method)
    method.model.net["layer"].weight.data *= 2
    penalty = np.mean(FEATURES**2 / 0.1 + math.log(0.1)) / 2
    assert risk(2 * FEATURES @ WEIGHT.T + BIAS, LABELS) + 0.5 * penalty == total(method)


def test_miros_variances_learn_ten_times_as_fast_and_its_start_stays(trainer):
    training = trainer("miro", lr=0.001, schedule="constant", weight_decay=0)
    method = training.method
    spread, start = method.spreads[0].clone(), deepcopy(method.pretrained.state_dict())
    training.step()
    assert (method.spreads[0] - spread).abs().max().item() == pytest.approx(0.01, rel=1e-3)
    torch.testing.assert_close(method.pretrained.state_dict(), start)
    assert len(built("miro", ConvNet(3, PLAIN)).spreads) == 3


def test_cross_domain_partners_are_a_permutation_into_other_sources():
    found = set()
    for _ in range(40):
        partners = CrossDomainMixStyle(3, 0.1).draw_partners(torch.zeros(12))
        assert sorted(partners.tolist()) == list(range(12))
        found |= set(zip(DOMAINS.tolist(), DOMAINS[partners].tolist(), strict=True))
    assert found == set(permutations(range(3), 2))


def test_arms_context_network_keeps_its_statistics_up_while_the_backbones_are_frozen():
    method = built("arm")
    with frozen_batch_norm(method.model):
        method.train().losses(batch())
    assert [each.num_batches_tracked for each in method.model.modules() if isinstance(each, nn.BatchNorm2d)] == [1, 1]


def test_reordering_mtls_classes_moves_the_whole_logits():
    model = built("mtl").model.eval()
    before = model(batch().images)
    reorder_classes(model, [2, 0, 1])
    torch.testing.assert_close(model(batch().images), before[:, [2, 0, 1]])
