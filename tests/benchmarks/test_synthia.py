import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from sklearn.metrics import jaccard_score

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.fcn import FCN
from sdgbench.orchestrator.benchmarks.synthia import Synthia
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import AbsentError
from sdgbench.orchestrator.data.synthia import read_sequence
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests import miniature_synthia
from tests.miniature_synthia import FRAMES, LABELS, label_png

TARGETS = [f"{town}_{w}" for town in ("new_york", "old_town") for w in ("dawn", "fog", "night", "spring", "winter")]


@pytest.fixture
def root(tmp_path):
    return miniature_synthia.sequence(tmp_path / "synthia/SYNTHIA-SEQS-04-NIGHT", 3)


@pytest.fixture
def plan(sweep_file):
    path = sweep_file("benchmark: synthia\nmethod: erm\n")
    return lambda *overrides, scale="smoke": make_plan([path], scale=scale, seeds=1, overrides=list(overrides))


def read(data):
    return Synthia().read(data, "old_town_night").sets["test"]


@pytest.mark.parametrize(
    "write",
    [
        label_png,
        lambda path, ids: Image.fromarray(ids.astype(np.uint16)).save(path),
        lambda path, ids: Image.fromarray(ids.astype(np.uint8)).save(path),
        lambda path, ids: Image.fromarray(np.dstack([ids, ids + 99, ids * 0]).astype(np.uint8)).save(path),
    ],
    ids=["16-bit RGB", "16-bit grey", "8-bit grey", "8-bit RGB"],
)
def test_ids_become_classes_without_loss(root, tmp_path, write):
    write(root / LABELS / "000001.png", np.tile(np.arange(16), (64, 8)))
    assert np.asarray(read(tmp_path).masks.open(1))[5, :16].tolist() == [*range(13), 0, 0, 13]


def test_resizing_invents_no_class(root, tmp_path):
    label_png(root / LABELS / "000000.png", np.tile([1, 12], (64, 64)))
    assert np.unique(Cache(tmp_path / "cache").decoded(read(tmp_path).masks, Framing(20, 50))[0]).tolist() == [1, 12]


def test_the_sample_is_fixed_and_keeps_frames_with_their_labels(tmp_path):
    images = read_sequence(miniature_synthia.sequence(tmp_path, 10), 4)
    # RandomState(0) permutes ten numbers to 2, 8, 4, 9, ...
    for files in (images, images.masks):
        assert [int(files.path(index).stem) for index in range(len(files))] == [2, 4, 8, 9]
    assert images.subset(np.array([2])).masks.path(0).stem == "000008"


def test_other_spellings_and_stray_files_change_nothing(root, tmp_path):
    clean = read(tmp_path).fingerprint
    for stray in ("Thumbs.db", "._000000.png", "preview.png", "000001 (copy).png"):
        (root / FRAMES / stray).write_text("not a frame")
    (root / LABELS / "000002.png").rename(root / LABELS / "000002.PNG")
    (root / "GT/LABELS").rename(root / "GT/labels")
    moved = root.rename(tmp_path / "synthia_seqs_04_night")
    assert read(tmp_path).fingerprint == clean
    shutil.copytree(moved, root)
    with pytest.raises(InputError, match=r"synthia_seqs_04_night and .*SYNTHIA-SEQS-04-NIGHT could both be"):
        read(tmp_path)


def test_a_changed_label_changes_the_fingerprint_and_the_cached_mask(root, tmp_path):
    before, cache = read(tmp_path), Cache(tmp_path / "cache")
    cache.prepare(before, Framing(4, 8))
    label_png(root / LABELS / "000002.png", np.full((64, 128), 7))
    after = read(tmp_path)
    assert after.fingerprint.content == before.fingerprint.content
    assert after.fingerprint.labels != before.fingerprint.labels
    assert (cache.decoded(after.masks, Framing(4, 8))[2] == 7).all()


DAMAGE = {
    "missing": (lambda path: path.unlink(), "has no label image"),
    "unpaired": (lambda path: (path.parents[4] / FRAMES / path.name).unlink(), "has no frame"),
    "twice": (lambda path: shutil.copy(path, path.with_name("1.png")), "could both be frame 1"),
    "empty": (lambda path: path.write_bytes(b""), "cannot identify"),
    "cut": (lambda path: path.write_bytes(path.read_bytes()[:150]), "[Tt]runcated"),
    "checksum": (
        lambda path: path.write_bytes(path.read_bytes()[:-16] + bytes(4) + path.read_bytes()[-12:]),
        "checksum",
    ),
    "other size": (lambda path: label_png(path, np.ones((64, 64), int)), "is 64 x 64, and its frame is 128 x 64"),
    "unknown id": (lambda path: label_png(path, np.full((64, 128), 16)), "the id 16"),
    "high byte": (lambda path: label_png(path, np.full((64, 128), 259)), "the id 259"),
    "converted": (lambda path: Image.open(path).copy().save(path), "8 bits and is all void"),
    "palette": (lambda path: Image.effect_noise((128, 64), 9).convert("P").save(path), "of the kind P"),
    "lossy": (lambda path: Image.new("L", (128, 64), 3).save(path, "JPEG"), "cannot identify"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("limit", [0, 1000], ids=["streamed", "cached"])
def test_a_bad_label_is_named_before_training(root, tmp_path, damage, limit):
    spoil, message = DAMAGE[damage]
    spoil(root / LABELS / "000001.png")
    with pytest.raises(InputError, match=message) as raised:
        Cache(tmp_path / "cache", limit).prepare(read(tmp_path), Framing(4, 8))
    assert "000001.png" in str(raised.value)
    assert not isinstance(raised.value, AbsentError)


def test_a_sequence_may_be_absent_or_short(root, tmp_path):
    with pytest.raises(AbsentError, match="SYNTHIA-SEQS-02-FOG"):
        Synthia().read(tmp_path, "new_york_fog")
    domain = Synthia().read(tmp_path, "old_town_night")
    assert Synthia().shortfalls("old_town_night", domain) == ["Old Town Night has 3 frames, not PDEN's 900."]


def test_each_source_has_a_panel_of_its_targets_and_their_mean():
    columns = Synthia().columns(["highway_dawn", "highway_spring"])
    assert [column.panel for column in columns] == ["Highway Dawn"] * 11 + ["Highway Spring"] * 11
    assert columns[2][:2] == ("Highway Dawn: New York Night", {"highway_dawn": ["mIoU/new_york_night"]})
    assert columns[-1][:2] == ("Highway Spring: Avg", {"highway_spring": [f"mIoU/{target}" for target in TARGETS]})


def test_void_chooses_the_score_and_not_the_run(plan):
    scored, ignored = plan(), plan("void=ignored")
    assert [run.spec.id for run in scored.runs] == [run.spec.id for run in ignored.runs]
    assert ignored.layouts[0].cells[0].seeds[0][0].scores == ["mIoU_without_void_2/new_york_dawn"]


def test_sizes_are_those_of_the_paper_or_whole_cells_of_the_map(plan):
    assert Synthia.image_shape(plan(scale="paper").runs[0].spec.recipe.settings["image_size"]) == (192, 320)
    with pytest.raises(InputError, match="multiple of 32"):
        plan("image_size=100")


@pytest.mark.slow
def test_erm_trains_and_the_scores_are_those_of_its_weights(plan, tmp_path, cache):
    data = miniature_synthia.synthia(tmp_path)
    run = plan("steps=2", "batch_size=4", "eval_images=none").runs[0]
    finished = list(train(replace(run, keep_weights=True), WorkerConfig(data, Cache(cache))))[-1]
    assert finished.metrics["mIoU/target_mean"] == pytest.approx(
        np.mean([finished.metrics[f"mIoU/{t}"] for t in TARGETS])
    )

    model = FCN(14, IMAGENET, weights=None).eval()
    model.net.load_state_dict(safetensors.torch.load(finished.weights))
    frames = [Image.open(path) for path in sorted((data / "synthia/SYNTHIA-SEQS-04-FOG" / FRAMES).iterdir())]
    images = torch.tensor(np.stack([frame.resize((64, 32), Image.Resampling.BILINEAR) for frame in frames]))
    predicted = model(images.permute(0, 3, 1, 2).contiguous() / 255).argmax(dim=1).flatten()
    true = np.minimum(np.stack(frames)[:, ::2, ::2, 0] // 16, 13).flatten()
    expected = 100 * jaccard_score(true, predicted, average="macro")
    assert finished.metrics["mIoU/old_town_fog"] == pytest.approx(expected)
    assert expected > 0
