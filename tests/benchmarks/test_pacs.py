import shutil

import pytest

from sdgbench.orchestrator.benchmarks.pacs import PACS
from sdgbench.orchestrator.errors import InputError
from tests import miniature
from tests.miniature import PACS_CLASSES

LIST = "pacs/splits/photo_train_kfold.txt"


def fingerprints(data):
    return {domain: PACS().read(data, domain).fingerprints() for domain in PACS.domains}


def test_real_pacs_has_the_official_counts(real_data):
    domains = {name: PACS().read(real_data, name) for name in PACS.domains}
    assert {name: [len(images) for images in domain.sets.values()] for name, domain in domains.items()} == {
        "art_painting": [1840, 208, 2048],
        "cartoon": [2107, 237, 2344],
        "photo": [1499, 171, 1670],
        "sketch": [3531, 398, 3929],
    }
    assert not any(domain.notes + PACS().shortfalls(name, domain) for name, domain in domains.items())
    assert set(domains["sketch"].sets["test"].sample(500).labels) == set(range(7))


def test_the_lists_decide_the_split_and_labels_start_at_0(tiny_pacs):
    val = PACS().read(tiny_pacs, "photo").sets["val"]
    assert val.names.tolist() == [f"{name}/0.png".encode() for name in PACS_CLASSES]
    assert val.labels.tolist() == list(range(7))


def test_an_untidy_copy_is_the_same_data(tiny_pacs):
    clean = fingerprints(tiny_pacs)
    lines = (tiny_pacs / LIST).read_text().splitlines()
    (tiny_pacs / LIST).write_bytes("\r\n".join([*reversed(lines), "", ""]).replace("/", "\\").encode("utf-8-sig"))
    for stray in ("Thumbs.db", "._0.png"):
        (tiny_pacs / "pacs/images/photo/dog" / stray).write_bytes(b"junk")
    (tiny_pacs / "pacs/images/art_painting").rename(tiny_pacs / "pacs/images/Art Painting")
    (tiny_pacs / "pacs/images").rename(tiny_pacs / "pacs/kfold")
    (tiny_pacs / "pacs").rename(tiny_pacs / "PACS")
    assert fingerprints(tiny_pacs) == fingerprints(tiny_pacs / "PACS") == clean


def test_domainbeds_layout_gets_a_fixed_split_and_a_note(tiny_pacs, tmp_path):
    shutil.copytree(tiny_pacs / "pacs/images", tmp_path / "domainbed/PACS")
    photo = PACS().read(tmp_path / "domainbed", "photo")
    assert {name[-5:] for name in photo.sets["val"].names} == {b"2.png"}
    assert {name[-5:] for name in photo.sets["train"].names} == {b"0.png", b"1.png"}
    assert "90/10" in photo.notes[0]
    assert PACS().shortfalls("photo", photo) == ["Photo is not the official data: test has 21 images, not 1,670."]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: shutil.rmtree(data / "pacs"), "has no folder pacs"),
        (lambda data: shutil.rmtree(data / "pacs/images/sketch"), "has no folder sketch"),
        (lambda data: shutil.rmtree(data / "pacs/images/photo/horse"), "no images of the class 'horse'"),
        (lambda data: (data / "pacs/images/photo/dog/1.png").unlink(), "line 1: the image dog/1.png is missing"),
        (lambda data: (data / LIST).unlink(), "cannot read .*photo_train_kfold"),
        (lambda data: (data / LIST).write_text("photo/dog/1.png 0"), "dog has the label 1, not 0"),
        (lambda data: (data / LIST).write_text("photo/dog/1.png"), "line 1: expected"),
        (lambda data: (data / LIST).write_text("photo/dog/0.png 1"), "in both"),
        (lambda data: shutil.copytree(data / "pacs", data / "PA-CS"), "could both be"),
    ],
)
def test_damaged_data_is_named(tiny_pacs, damage, message):
    damage(tiny_pacs)
    with pytest.raises(InputError, match=message):
        fingerprints(tiny_pacs)


def test_the_sketch_that_is_damaged_in_dassls_copy_is_skipped_only_if_it_is(tiny_pacs):
    name = "sketch/dog/n02103406_4068-1.png"
    with (tiny_pacs / "pacs/splits/sketch_train_kfold.txt").open("a") as listing:
        listing.write(f"{name} 1\n")
    miniature.image(tiny_pacs / "pacs/images" / name)
    assert len(PACS().read(tiny_pacs, "sketch").sets["train"]) == 15
    (tiny_pacs / "pacs/images" / name).write_bytes(b"damaged")
    assert len(PACS().read(tiny_pacs, "sketch").sets["train"]) == 14


def test_the_authors_archive_with_rscs_lists_is_the_same_data(tiny_pacs, tmp_path):
    shutil.copytree(tiny_pacs / "pacs/images", tmp_path / "rsc/KFold")
    shutil.copytree(tiny_pacs / "pacs/splits", tmp_path / "rsc/correct_txt_lists")
    assert fingerprints(tmp_path / "rsc") == fingerprints(tiny_pacs)
