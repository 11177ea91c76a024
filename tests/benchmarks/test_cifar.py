import os
import pickle

import numpy as np
import pytest

from sdgbench.orchestrator.benchmarks.cifar import CIFAR10, CIFAR100
from sdgbench.orchestrator.data import corruptions
from sdgbench.orchestrator.data.images import AbsentError
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.launch.data_check import AvailableData
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking.files.store import Store
from tests import miniature
from tests.miniature import CORRUPTIONS


def test_batches_hold_colour_planes(tmp_path):
    miniature.cifar10(tmp_path)
    sets = CIFAR10().read(tmp_path, "clean").sets
    assert (len(sets["train"]), sets["test"].labels[3]) == (50, 3)
    assert sets["test"].open(3).getcolors() == [(1024, (3, 13, 23))]


@pytest.mark.parametrize(("benchmark", "classes"), [(CIFAR10, 10), (CIFAR100, 100)])
def test_the_real_batches_equal_torchvisions_reading(real_data, benchmark, classes, monkeypatch):
    from torchvision import datasets

    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)  # a sample has other checksums
    theirs = getattr(datasets, benchmark.__name__)(real_data)
    ours = benchmark().read(real_data, "clean").sets["train"]
    assert np.array_equal(ours.pixels, theirs.data)
    assert ours.labels.tolist() == theirs.targets
    assert list(benchmark.classes) == theirs.classes
    assert len(theirs.classes) == classes


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    miniature.cifar10(tmp_path)
    (tmp_path / "cifar-10-batches-py/test_batch").write_bytes(pickle.dumps({"data": Trap()}))
    with pytest.raises(InputError, match=r"test_batch.*only arrays"):
        CIFAR10().read(tmp_path, "clean")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("repeats", [1, 5])
def test_each_array_is_cut_into_five_severities(tmp_path, repeats):
    miniature.cifar_c(tmp_path)
    np.save(tmp_path / "CIFAR-10-C/labels.npy", np.tile(np.arange(10, dtype=np.uint8), repeats))
    sets = CIFAR10().read(tmp_path, "corrupted").sets
    assert len(sets) == 95
    for name, images in sets.items():
        corruption, severity = name.split("/")
        expected = [[CORRUPTIONS.index(corruption), int(severity), label] for label in images.labels]
        assert images.pixels[:, 0, 0].tolist() == expected


def test_incomplete_or_damaged_arrays_are_named(tmp_path):
    miniature.cifar_c(tmp_path)
    np.save(tmp_path / "CIFAR-10-C/fog.npy", np.zeros((50, 32, 32, 3), np.float32))
    with pytest.raises(InputError, match=r"fog\.npy: float32"):
        CIFAR10().read(tmp_path, "corrupted")
    (tmp_path / "CIFAR-10-C/fog.npy").unlink()
    with pytest.raises(AbsentError, match=r"lacks fog\.npy"):
        CIFAR10().read(tmp_path, "corrupted")


def test_dassls_image_folders_are_read_and_noted(tmp_path):
    for label in range(10):
        miniature.image(tmp_path / f"cifar10/train/{label:03}/{9 - label:05}.jpg")
        miniature.image(tmp_path / f"cifar10/test/{CIFAR10.classes[label]}/0.jpg")
    for name in CORRUPTIONS:
        for severity in "12345":
            miniature.image(tmp_path / f"cifar10_c/{name}/{severity}/007/00000.jpg")
    clean, corrupted = (CIFAR10().read(tmp_path, domain) for domain in ("clean", "corrupted"))
    assert clean.sets["train"].labels.tolist() == clean.sets["test"].labels.tolist() == list(range(10))
    assert corrupted.sets["fog/3"].labels.tolist() == [7]
    assert "JPEG" in clean.notes[0]
    assert "JPEG" in corrupted.notes[0]


@pytest.mark.parametrize(("kind", "caveat"), [("computed", "far harsher"), ("simple", "over 9 corruptions")])
def test_computed_scores_share_runs_but_no_cell_key_or_published_value(kind, caveat):
    released, computed = (make_plan(["table-03"], overrides=[f"corruptions={each}"]) for each in ("released", kind))
    assert caveat in computed.layouts[0].description
    assert [run.spec.id for run in released.runs] == [run.spec.id for run in computed.runs]
    for one, other in zip(released.layouts[0].cells, computed.layouts[0].cells, strict=True):
        assert kind in other.column
        assert one.seeds[0][0].scores != other.seeds[0][0].scores
        assert (one.published is None, other.published is None) == (False, True)
    assert "not comparable with the released" in computed.layouts[0].description


def test_without_the_extra_the_error_names_it(tmp_path, monkeypatch):
    monkeypatch.setattr(corruptions, "_LIBRARY", "a-library-that-is-not-installed")
    with pytest.raises(InputError, match=r"\[corruptions\]"):
        CIFAR10(corruptions="computed").read(tmp_path, "computed")


@pytest.mark.slow
def test_computed_corruptions_repeat_and_grow_with_severity(real_data):
    benchmark = CIFAR10(corruptions="computed")
    clean = benchmark.read(real_data, "clean").sets["test"].sample(8)
    sets = benchmark.read(real_data, "computed").sets

    def pixels(name, order):
        images = sets[name].sample(8)
        assert np.array_equal(images.labels, clean.labels)
        return np.stack([image for _, image in sorted((i, np.asarray(images.open(i), float)) for i in order)])

    for name in CORRUPTIONS:
        mild, severe = (pixels(f"{name}/{severity}", range(8)) for severity in (1, 5))
        assert np.array_equal(severe, pixels(f"{name}/5", reversed(range(8)))), name
        assert np.abs(severe - clean.pixels).mean() > np.abs(mild - clean.pixels).mean(), name


def test_one_launch_can_score_a_run_on_computed_and_released_corruptions(tmp_path, sweep_file):
    miniature.cifar10(tmp_path)
    miniature.cifar_c(tmp_path)
    head = "benchmark: cifar10\nmethod: erm\ncorruptions: "
    plan = make_plan([sweep_file(head + kind, f"{kind}.yaml") for kind in ("computed", "released")])
    assert len(plan.runs) == 1
    assert AvailableData(plan, {}, tmp_path, Store(tmp_path / "store")).found["cifar10"].keys() == {
        "clean",
        "computed",
        "corrupted",
    }


@pytest.mark.parametrize(
    ("text", "overrides", "networks"),
    [
        ("benchmark: cifar10\nmethod: erm", [], [(16, 4)]),
        ("extends: table-03", [], [(40, 2)]),
        ("extends: figure-05", ["wideresnet.depth=28"], [(28, 2)]),
        ("extends: table-03\ndepth: 16\nwideresnet.width: 4", [], [(16, 4)]),
        ("extends: table-03\nbackbone: {name: wideresnet, depth: 28, width: 10}", [], [(28, 10)]),
        ("extends: table-03\ngrid: {depth: [16, 28]}", [], [(16, 2), (28, 2)]),
        ("extends: table-03\nrows: {Wide: {routes: [O], width: 8}}", [], [(40, 2), (40, 8)]),
        ("extends: table-03\nbackbone: resnet18", [], [(None, None)]),
        ("extends: table-03", ["backbone=convnet"], [(None, None)]),
    ],
)
def test_only_cperbs_sweeps_ask_for_its_network_and_a_user_can_replace_it(sweep_file, text, overrides, networks):
    found = [run.spec.backbone.settings for run in make_plan([sweep_file(text)], overrides=overrides, seeds=1).runs]
    assert sorted({(each.get("depth"), each.get("width")) for each in found}) == networks
