import shutil

import pytest

from orchestrator.benchmarks.pacs import PACS
from orchestrator.errors import InputError
from tests.support import CLASSES

LIST = "pacs/splits/photo_train_kfold.txt"


def test_real_pacs_has_the_official_counts(real_data):
    dataset = PACS().read(real_data)
    counts = {d: [len(dataset.sets[f"{d}/{split}"]) for split in ("train", "val", "test")] for d in PACS.domains}
    assert counts == {
        "art_painting": [1840, 208, 2048],
        "cartoon": [2107, 237, 2344],
        "photo": [1499, 171, 1670],
        "sketch": [3531, 398, 3929],
    }
    assert dataset.notes == []
    assert set(dataset.sample("sketch/test", 500).labels) == set(range(7))


def test_the_lists_decide_the_split_and_labels_start_at_0(tiny_pacs):
    val = PACS().read(tiny_pacs).sets["photo/val"]
    assert [(path.parent.name, path.name) for path in val.images] == [(name, "0.png") for name in CLASSES]
    assert list(val.labels) == list(range(7))


def test_an_untidy_copy_is_the_same_data(tiny_pacs):
    clean = PACS().read(tiny_pacs).fingerprints()
    lines = (tiny_pacs / LIST).read_text().splitlines()
    (tiny_pacs / LIST).write_bytes("\r\n".join([*reversed(lines), "", ""]).replace("/", "\\").encode("utf-8-sig"))
    for stray in ("Thumbs.db", "._0.png"):
        (tiny_pacs / "pacs/images/photo/dog" / stray).write_bytes(b"junk")
    (tiny_pacs / "pacs/images/art_painting").rename(tiny_pacs / "pacs/images/Art Painting")
    (tiny_pacs / "pacs/images").rename(tiny_pacs / "pacs/kfold")
    (tiny_pacs / "pacs").rename(tiny_pacs / "PACS")
    assert PACS().read(tiny_pacs).fingerprints() == clean
    assert PACS().read(tiny_pacs / "PACS").fingerprints() == clean


def test_without_lists_the_split_is_fixed_and_noted(tiny_pacs):
    shutil.rmtree(tiny_pacs / "pacs/splits")
    dataset = PACS().read(tiny_pacs)
    assert {path.name for path in dataset.sets["photo/val"].images} == {"2.png"}
    assert {path.name for path in dataset.sets["photo/train"].images} == {"0.png", "1.png"}
    assert "90/10" in dataset.notes[0]
    assert "Photo has 21 images, not the official 1670." in dataset.notes


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: shutil.rmtree(data / "pacs"), "PACS is not in"),
        (lambda data: shutil.rmtree(data / "pacs/images/sketch"), "lacks the domain 'sketch'"),
        (lambda data: shutil.rmtree(data / "pacs/images/photo/horse"), "no images of the class 'horse'"),
        (lambda data: (data / "pacs/images/photo/dog/1.png").unlink(), "line 1: the image dog/1.png is missing"),
        (lambda data: (data / LIST).unlink(), "cannot read .*photo_train_kfold"),
        (lambda data: (data / LIST).write_text("photo/dog/1.png 0"), "dog has the label 1, not 0"),
        (lambda data: (data / LIST).write_text("photo/dog/1.png"), "line 1: expected"),
        (lambda data: (data / LIST).write_text("photo/dog/0.png 1"), "in both"),
        (lambda data: (data / "PA-CS").mkdir(), "could both be"),
    ],
)
def test_damaged_data_is_named(tiny_pacs, damage, message):
    damage(tiny_pacs)
    with pytest.raises(InputError, match=message):
        PACS().read(tiny_pacs)
