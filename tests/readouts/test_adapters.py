"""The adapters, against the papers' steps written out."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import normalize

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageArray
from sdgbench.orchestrator.readouts.batch_norm import BatchStatistics
from sdgbench.orchestrator.readouts.t3a import T3A
from sdgbench.orchestrator.readouts.tent import Tent
from sdgbench.orchestrator.training.adaptation import shuffled
from sdgbench.orchestrator.training.inputs import Framed

BATCHES = torch.rand(3, 8, 3, 8, 8, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def model():
    torch.manual_seed(0)
    return ConvNet(3, IMAGENET).eval().requires_grad_(False)


def entropy(logits):
    return torch.distributions.Categorical(logits=logits).entropy()


def test_batch_norm_adaptation_is_training_mode_and_remembers_nothing(model):
    adapter = BatchStatistics(copy.deepcopy(model))
    for images in BATCHES:
        torch.testing.assert_close(adapter.predict(images), copy.deepcopy(model).train()(images))


def test_tent_predicts_and_then_lowers_the_entropy_through_batch_norm_alone(model):
    tent, plain = Tent(copy.deepcopy(model), lr=0.01), model.train()
    affine = [p.requires_grad_() for m in plain.modules() if isinstance(m, nn.BatchNorm2d) for p in m.parameters()]
    optimiser, first = torch.optim.Adam(affine, 0.01), plain(BATCHES[-1])
    for images in BATCHES:
        expected = plain(images)
        torch.testing.assert_close(tent.predict(images), expected, atol=1e-4, rtol=1e-3)
        optimiser.zero_grad()
        entropy(expected).mean().backward()
        optimiser.step()
    assert not torch.allclose(expected, first, atol=1e-2)


@pytest.mark.parametrize(("supports", "neck"), [(1, False), (4, True), (None, False)])
def test_t3a_classifies_by_the_prototypes_of_the_surest_features(model, supports, neck):
    head, before = model.classifier, nn.Identity()
    if neck:
        model.insert_neck(before := nn.Linear(head.in_features, head.in_features).requires_grad_(False))
    t3a, memory = T3A(model, supports=supports), list(head.weight)
    for images in BATCHES:
        features = before(model.embed(images))
        memory += features
        classes = [[each for each in memory if head(each).argmax() == label] for label in range(3)]
        kept = [sorted(own, key=lambda each: entropy(head(each)))[:supports] for own in classes]
        prototypes = torch.stack([normalize(torch.stack(own)).sum(0) for own in kept])
        torch.testing.assert_close(t3a.predict(images), features @ normalize(prototypes).T)


@given(st.permutations(range(24)))
def test_an_adapter_meets_the_same_sequence_in_whatever_order_the_images_are_stored(cache, order):
    pixels = np.random.RandomState(0).randint(0, 256, (24, 4, 4, 3), np.uint8)
    pixels[23] = pixels[0]  # one picture under two labels
    images = ImageArray(np.arange(24) // 8, pixels)

    def met(images, seed=0, limit=np.inf):
        # A set that is too large for the cache is streamed.
        chosen = shuffled(Framed(images, Framing(3, 3)), Cache(cache, limit), seed)
        return images.pixels[chosen].tobytes(), images.labels[chosen].tolist()

    assert met(images) == met(images.subset(np.array(order)), limit=0) != met(images, seed=1)
    assert met(images)[1] != sorted(images.labels)
