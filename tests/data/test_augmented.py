"""Augmented copies, and validation on them."""

import numpy as np
import pytest

import sdgbench
from sdgbench.orchestrator.data.augmented import GROUPS, Augmented
from sdgbench.orchestrator.data.images import ImageArray
from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.inputs import Dataset
from tests import miniature

BLOCKS = np.random.RandomState(0).randint(256, size=(3, 4, 5, 3)).astype(np.uint8).repeat(12, axis=1).repeat(12, axis=2)


@pytest.mark.slow
def test_all_76_members_repeat_from_a_seed_and_change_an_image():
    from sdgbench.orchestrator.data.augmentation_groups import members

    assert [len(members(group)) for group in GROUPS] == [21, 1, 6, 18, 6, 5, 1, 9, 4, 5]
    # With some grain, since a mosaic leaves flat blocks as they are.
    image = BLOCKS[0] ^ np.random.RandomState(1).randint(16, size=BLOCKS[0].shape, dtype=np.uint8)
    for member in (member for group in GROUPS for member in members(group)):
        made = []
        for seed in (1, 2, 3, 4, 1):
            member.seed_(seed)
            made.append(member(image=image.copy()))
        assert (made[0].shape[2:], made[0].dtype) == ((3,), np.uint8), member.name  # Jigsaw pads its image
        assert np.array_equal(made[0], made[-1]), member.name
        assert not all(np.array_equal(each, image) for each in made), member.name


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
def test_a_copy_depends_only_on_its_own_image(group):
    copies = Augmented.of(ImageArray(np.arange(3), BLOCKS), group)
    first = [copies.open(index) for index in range(3)]
    assert first[2].size == (60, 48)
    assert copies.subset(np.array([2])).open(0).tobytes() == first[2].tobytes()


@pytest.mark.slow
def test_augmented_validation_is_added_from_stored_weights(tmp_path):
    sweep = {
        "benchmark": "demo",
        "method": "erm",
        "steps": 5,
        "eval_images": 3,
        "keep_weights": True,
        "search": {"draws": 2},
    }
    options = {"store": tmp_path, "executor": "local", "cpus_per_trial": 1}
    sdgbench.run(sweep, **options)
    first = {run.mlflow_run_id for run in sdgbench.status(store=tmp_path)}
    assert set(sdgbench.report(sweep, store=tmp_path, select="augmented-val").cells["state"]) == {"missing"}
    assert set(sdgbench.run(sweep, select="augmented-val", **options).cells["state"]) == {"measured"}
    runs = sdgbench.load_runs(tmp_path)
    assert first <= {run.mlflow_run_id for run in sdgbench.status(store=tmp_path)}
    groups = runs[[f"accuracy_3/source_val.augmented/{group}" for group in GROUPS]]
    assert runs["accuracy_3/source_val.augmented"].tolist() == pytest.approx(groups.mean(axis=1).tolist())


def test_cifar_holds_training_images_out_only_if_asked(tmp_path):
    miniature.cifar10(data := tmp_path)
    content = {"benchmark": "cifar10", "method": "erm"}
    (plain,), (held,) = make_plan(content).runs, make_plan(content | {"held_out": 5}).runs
    assert "source_val" not in [each.domain for each in plain.evaluations]
    whole, dataset = Dataset(plain.spec.benchmark, data).training(plain.spec).images, Dataset(held.spec.benchmark, data)
    parts = dataset.training(held.spec).images, dataset.testing(held.spec, Evaluation("source_val", None))[0]["test"]
    assert len(parts[1]) == 5
    assert sorted(image.tobytes() for part in parts for image in part.pixels) == sorted(
        each.tobytes() for each in whole.pixels
    )
    assert held.evaluations[0].domain == "source_val"
