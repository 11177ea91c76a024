"""DomainBed's splits, and the benchmarks that came with its protocol."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sdgbench.orchestrator.benchmarks.domainbed import in_and_out, seed_hash
from sdgbench.orchestrator.benchmarks.mnist_variants import ColoredMNIST, RotatedMNIST
from sdgbench.orchestrator.benchmarks.terra_incognita import TerraIncognita
from sdgbench.orchestrator.benchmarks.vlcs import VLCS
from sdgbench.orchestrator.data.digit_layouts import find
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.inputs import Dataset

# Computed with DomainBed's code: the trial, the domain's number and size, the hash, and the first of the out split.
VECTORS = [
    (0, 0, 2048, 894182419, [548, 677, 1997, 977, 1553]),
    (0, 1, 2344, 1514274641, [1488, 562, 461, 570, 2092]),
    (0, 2, 1670, 1325548499, [1441, 1432, 282, 669, 637]),
    (0, 3, 3929, 1796103049, [2743, 2083, 2744, 3449, 1159]),
    (1, 0, 2048, 785910682, [1394, 1699, 1095, 19, 1757]),
]


@pytest.mark.parametrize(("trial", "number", "size", "hashed", "first"), VECTORS)
def test_the_splits_are_domainbeds(trial, number, size, hashed, first):
    inside, outside = in_and_out(size, trial, number)
    assert seed_hash(trial, number) == hashed
    assert outside[:5].tolist() == first
    assert (len(outside), len(inside)) == {2048: (409, 1639), 2344: (468, 1876), 1670: (334, 1336), 3929: (785, 3144)}[
        size
    ]


@given(st.integers(5, 3000), st.integers(0, 2**40), st.integers(0, 5))
def test_every_image_is_in_one_split(size, trial, number):
    inside, outside = in_and_out(size, trial, number)
    assert sorted([*inside, *outside]) == list(range(size))
    assert len(outside) == int(0.2 * size)


def files(images):
    (whole,) = images.parts
    return {whole.path(index) for index in images.chosen}


def test_on_real_pacs_the_splits_hold_the_files_that_image_folder_numbers_so(real_data):
    from torchvision.datasets import ImageFolder

    (run,) = make_plan("domainbed-pacs", seeds=1, only=["row=ERM", "target=art_painting", "draw=0"]).runs
    dataset = Dataset(run.spec.benchmark, real_data)

    def listed(domain, indices):
        samples = ImageFolder(real_data / "pacs" / "images" / domain).samples
        return {real_data / samples[index][0] for index in indices}

    out, scored = (
        dataset.testing(run.spec, Evaluation(name, None))[0]["test"] for name in ("art_painting.out", "art_painting")
    )
    assert listed("art_painting", VECTORS[0][4]) <= files(out)
    assert (len(files(out)), len(files(scored)), len(files(out) | files(scored))) == (409, 1639, 2048)
    validation = dataset.testing(run.spec, Evaluation("source_val", None))[0]
    trained = dataset.training(run.spec).images.parts
    for name, vector, own in zip(run.spec.sources, VECTORS[1:4], trained, strict=True):
        assert listed(name, vector[4]) <= files(validation[f"{name}/test"])
        assert files(own).isdisjoint(files(validation[f"{name}/test"]))
    assert list(map(len, trained)) == [1876, 1336, 3144]


def tree(root, folders, classes, count=2):
    for number, folder in enumerate(folders):
        for label, name in enumerate(classes):
            (root / folder / name).mkdir(parents=True)
            for index in range(count):
                Image.new("RGB", (9, 8), (label, number, index)).save(root / folder / name / f"{number}_{index}.png")


def test_vlcs_is_read_as_domainbed_leaves_it(tmp_path):
    tree(tmp_path / "VLCS", ["Caltech101", "VOC2007"], VLCS.classes)
    sets = VLCS().read(tmp_path, "voc2007").sets
    assert {name: len(each) for name, each in sets.items()} == {"train": 5, "val": 5, "test": 10}
    assert [sets["test"].open(i).getpixel((0, 0))[:2] for i in range(10)] == [
        (label, 1) for label in sets["test"].labels
    ]


def test_a_truncated_jpeg_of_vlcs_has_the_pixels_that_domainbed_reads(tmp_path, monkeypatch):
    tree(tmp_path / "VLCS", ["VOC2007"], VLCS.classes)
    file = tmp_path / "VLCS" / "VOC2007" / "bird" / "0.jpg"
    Image.fromarray(np.random.RandomState(0).randint(256, size=(64, 64, 3), dtype=np.uint8)).save(file)
    file.write_bytes(file.read_bytes()[:-500])
    ours = VLCS().read_whole(tmp_path, "voc2007").sets["all"].subset(np.arange(2)).open(0)
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    with Image.open(file) as theirs:
        assert np.array_equal(ours, theirs)


def test_vlcs_is_read_as_dassl_and_jigen_leave_it(tmp_path):
    tree(tmp_path / "VLCS" / "PASCAL", ["train", "crossval", "test", "full"], "01234", count=1)
    sets = VLCS().read(tmp_path, "voc2007").sets
    for number, images in enumerate([sets["train"], sets["val"], sets["test"]]):
        assert [images.open(index).getpixel((0, 0))[:2] for index in range(5)] == [
            (label, number) for label in range(5)
        ]
        assert images.labels.tolist() == [0, 1, 2, 3, 4]
    whole = VLCS().read_whole(tmp_path, "voc2007")
    assert len(whole.sets["all"]) == 15  # `full` repeats the others
    assert "split differently" in whole.notes[0]


def test_vlcs_without_a_class_is_refused(tmp_path):
    tree(tmp_path / "VLCS", ["SUN09"], VLCS.classes[1:])
    with pytest.raises(InputError, match="no images of the class 'bird'"):
        VLCS().read(tmp_path, "sun09")


def test_terra_incognita_numbers_location_100_first_and_says_that_its_size_is_another(tmp_path):
    tree(tmp_path / "terra_incognita", ["location_38"], TerraIncognita.classes)
    (run, *_) = make_plan({"benchmark": "terra-incognita", "protocol": "domainbed", "method": "erm"}).runs
    dataset = Dataset(run.spec.benchmark, tmp_path)
    assert dataset.splits.domains == ["location_100", "location_38", "location_43", "location_46"]
    (note,) = dataset.splits.shortfalls("location_38", dataset.domain("location_38"))
    assert note == "L38 has 20 images, where DomainBed's table had 9,767."


@pytest.mark.parametrize(("domain", "agreeing"), [("plus_90", 0.9), ("plus_80", 0.8), ("minus_90", 0.1)])
def test_a_colour_tells_the_noisy_label_as_often_as_its_domain_says(domain, agreeing):
    digits, grey = np.arange(4000) % 10, [Image.new("L", (28, 28), 200)] * 4000
    labels, pixels = ColoredMNIST().made(domain, grey, digits, np.random.RandomState(0))
    assert np.mean(labels == (digits < 5)) == pytest.approx(0.75, abs=0.025)
    assert np.mean(pixels[:, 0, 0].argmax(axis=1) == labels) == pytest.approx(agreeing, abs=0.025)
    assert (np.sort(pixels[:, 5, 5], axis=1) == [0, 0, 200]).all()
    assert not pixels[..., 2].any()


def test_digits_turn_counter_clockwise():
    right = Image.new("L", (28, 28))
    right.paste(255, (22, 13, 24, 15))
    _, pixels = RotatedMNIST().made("rotated_45", [right], np.array([1]), np.random.RandomState(0))
    assert np.unravel_index(pixels[0, :, :, 0].argmax(), (28, 28)) == (7, 20)


def test_the_real_digits_are_dealt_out_once(real_data):
    if not (real_data / "MNIST").is_dir():
        pytest.skip("needs MNIST")
    domains = [ColoredMNIST().read(real_data, name).sets["all"] for name in ColoredMNIST.domains]
    digits = [each.open(i).getchannel(0) for each in find(real_data, "mnist").read().values() for i in range(len(each))]
    assert max(map(len, domains)) - min(map(len, domains)) <= 1
    dealt = [image.max(axis=2).tobytes() for images in domains for image in images.pixels]
    assert sorted(dealt) == sorted(image.tobytes() for image in digits)
