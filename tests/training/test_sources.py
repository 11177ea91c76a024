"""Training on several sources."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageArray
from sdgbench.orchestrator.data.joined import JoinedSet
from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.training.batches import training_batches
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.events import Progress
from sdgbench.orchestrator.training.inputs import Dataset, Framed
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import evaluate, train
from tests.training.test_batches import METHOD

DEMO = {"benchmark": "demo", "method": "erm", "source": "plain+colour+noisy", "seeds": 1, "train_images": 32}


def numbered(source, count):
    """An image's red is its source, and its green and its label are its index."""
    pixels = np.zeros((count, 8, 8, 3), np.uint8)
    pixels[..., 0], pixels[..., 1] = source, np.arange(count)[:, None, None]
    return ImageArray(np.arange(count), pixels)


def batches(sizes, cache, steps, start=0, copies=None, **settings):
    recipe = Recipe(**{"steps": steps, "lr": 1, "schedule": "constant", "image_size": 8, "flip": False} | settings)
    source = Framed(JoinedSet.of([numbered(*each) for each in enumerate(sizes)]), Framing(8, 8))
    arguments = (8, 8), recipe.for_sources(len(sizes)), 0, Cache(cache), Device.named("cpu"), steps, METHOD, start
    return [part for parts in training_batches(source, *arguments, copies=copies) for part in parts]


def channel(batch, number):
    return (255 * batch.images[:, number, 0, 0]).round().long()


@given(
    st.lists(st.integers(6, 30), min_size=2, max_size=4),
    st.sampled_from(["shuffled", "with-replacement"]),
    st.integers(1, 3),
)
def test_every_part_of_a_batch_has_as_many_images_of_each_source(cache, sizes, sampler, parts):
    settings = {"batch_size": 2 * parts, "accumulate": parts, "batch_per_source": True, "sampler": sampler}
    found = batches(sizes, cache, 5, **settings)
    for batch in found:
        assert batch.domains.tolist() == channel(batch, 0).tolist() == [*range(len(sizes))] * 2
        assert batch.labels.equal(channel(batch, 1))
    later = batches(sizes, cache, 5, start=3, **settings)
    assert [each.labels.tolist() for each in later] == [each.labels.tolist() for each in found[3 * parts :]]


def test_each_source_goes_through_its_own_epochs(cache):
    labels = torch.stack([batch.labels for batch in batches([4, 12], cache, 6, batch_size=5)])
    assert labels[:, 0::2].flatten().bincount().tolist() == [3] * 4
    assert labels[:, 1::2].flatten().bincount().tolist() == [1] * 12


def test_pooled_sources_are_one_set(cache):
    found = batches([4, 12], cache, 4, batch_size=4, sampler="pooled")
    assert torch.cat([batch.domains for batch in found]).bincount().tolist() == [4, 12]
    assert all(batch.domains.equal(channel(batch, 0)) for batch in found)


def test_copies_stand_in_for_their_own_images_equally_often(cache):
    copies = Framed(JoinedSet.of([numbered(version, 10) for version in range(3)]), Framing(8, 8))
    found = batches([10], cache, 60, batch_size=10, copies=copies)
    assert all(batch.labels.equal(channel(batch, 1)) and len(batch.labels.unique()) == 10 for batch in found)
    assert torch.cat([channel(batch, 0) for batch in found]).bincount().tolist() == pytest.approx([200] * 3, abs=40)


def test_a_joined_set_gives_the_same_pixels_from_the_cache_and_streamed(cache):
    joined = JoinedSet.of([numbered(0, 3), JoinedSet.of([numbered(1, 9)]).subset(np.array([7, 2]))])
    pixels = Cache(cache).decoded(joined, Framing(4, 4))
    assert pixels[np.array([4, 0, 3])][:, :2, 0, 0].tolist() == [[1, 2], [0, 0], [1, 7]]
    assert [image[:, 0, 0].tolist() for image in pixels] == [list(joined.open(i).getpixel((0, 0))) for i in range(5)]
    assert Cache(cache, limit=1).decoded(joined, Framing(5, 5)) is None


def test_sources_weigh_the_same_in_validation_and_are_no_targets(cache):
    (run,) = make_plan(DEMO | {"scoring.average": "swad"}, scale="smoke").runs
    run = replace(run, evaluations=[*run.evaluations, *(each.plain for each in run.evaluations)])
    scores = list(train(run, WorkerConfig(None, Cache(cache))))[-1].metrics
    own = [scores[f"accuracy_32/source_val/{name}"] for name in ("colour", "noisy", "plain")]
    assert scores["accuracy_32/source_val"] == pytest.approx(np.mean(own))
    assert scores["accuracy_32/target_mean"] == (scores["accuracy_32/faded"] + scores["accuracy_32/shadow"]) / 2
    assert "accuracy_32/colour" not in scores
    assert all(each.key in scores for each in run.evaluations)


def test_a_further_source_of_the_demo_shows_none_of_the_targets_digits():
    (run,) = make_plan(DEMO | {"source": "faded+noisy", "train_images": None}).runs
    dataset = Dataset(run.spec.benchmark, None)
    trained, tested = dataset.training(run.spec).images.parts[0], dataset.domain("faded").sets["test"]
    assert len(trained) == 1100
    assert {image.tobytes() for image in trained.pixels}.isdisjoint(image.tobytes() for image in tested.pixels)
    assert len(dataset.testing(run.spec, Evaluation("plain", None))[0]["test"]) == 497


def test_the_protocol_scores_after_the_first_step_and_validates_on_new_weak_views(tiny_pacs, cache):
    content = {"benchmark": "pacs", "protocol": "domainbed", "source": "photo+sketch", "method": "erm", "seeds": 1}
    (run,) = make_plan(content | {"backbone": "convnet", "lr": 1e-30, "steps": 4}, scale="smoke").runs
    worker = WorkerConfig(tiny_pacs, Cache(cache))
    *events, last = train(replace(run, keep_weights=True), worker)
    scored = {
        e.step: e.metrics
        for e in [*events, last]
        if (isinstance(e, Progress) or e is last) and "accuracy_16/cartoon.out" in e.metrics
    }
    assert list(scored) == [1, 3, 4]
    assert len({each["calibration-error_16/cartoon"] for each in scored.values()}) == 1
    assert len({each["calibration-error_16/source_val"] for each in scored.values()}) == 3
    assert list(evaluate(run, worker, last.weights))[-1].metrics.items() <= last.metrics.items()
