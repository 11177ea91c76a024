"""`export` by a table's row, `predict` and `load_model`."""

import csv
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import sdgbench
from tests import miniature
from tests.support import in_process

PLUGIN = """
from torch import nn

from sdgbench import Method


class Mine(Method):
    name = "mine"

    def losses(self, batch):
        return {"total": 2 * self.cross_entropy(self.model(batch.images), batch.labels)}


class Centred(nn.Module):
    def forward(self, features):
        return features - features.mean(0)


class Bent(Mine):
    name = "bent"

    def __init__(self, setup):
        super().__init__(setup)
        self.model.attach(self.model.default_position, Centred())
        self.model.shuffled_test_batch = 8
"""
SWEEP = """
benchmark: {name: folder, path: birds}
source: day
scale: small
backbone: convnet
image_size: 16
batch_size: 8
lr: 0.002
steps: 3
evaluations: 1
seeds: 1
rows:
  ERM: {method: erm}
  Averaged: {method: erm, scoring.average: ema}
  Adapted: {method: erm, scoring.adapt: tent}
  Mine: {method: mine, steps: 30, grid: {lr: [0.000000001, 0.002]}}
  Bent: {method: bent}
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory, empty_store):
    """Its plugin is gone, and its images have moved."""
    folder = tmp_path_factory.mktemp("exported")
    miniature.birds(folder / "birds")
    # Turned by its EXIF tag, and of another size than the network takes.
    exif, noise = Image.Exif(), np.random.RandomState(1).randint(0, 256, (20, 33, 3), np.uint8)
    exif[0x0112] = 6
    Image.fromarray(noise).save(folder / "birds/night/owl/turned.jpg", exif=exif)
    (folder / "mine.py").write_text(PLUGIN)
    (folder / "own.yaml").write_text(SWEEP)
    store = shutil.copytree(empty_store, folder / "sdgbench-store")
    sdgbench.run(folder / "own.yaml", plugins=folder / "mine.py", store=store, executor="local", cpus_per_trial=1)
    (folder / "mine.py").rename(folder / "moved.py")
    (folder / "birds").rename(folder / "images")
    return folder


@pytest.fixture(scope="module")
def model(project):
    sdgbench.export("own", project / "erm.safetensors", store=project / "sdgbench-store", only={"row": "ERM"})
    return project / "erm.safetensors"


def stored(project, row):
    return sdgbench.load_predictions("own", store=project / "sdgbench-store", only={"row": row}).set_index("path")


@pytest.mark.parametrize("row", ["ERM", "Averaged", "Mine", "Bent"])
def test_predict_agrees_with_the_stored_predictions_image_for_image(project, tmp_path, row):
    file, plugin = tmp_path / "model.safetensors", ["--plugin", "moved.py"] if row == "Bent" else []
    said = in_process("export", "own", "--only", f"row={row}", "--out", file, *plugin, cwd=project, status=0)
    in_process("predict", file, "images/night", "--out", tmp_path / "found.csv", *plugin, cwd=project, status=0)
    found, expected = pd.read_csv(tmp_path / "found.csv").set_index("path"), stored(project, row)
    assert f"run: {expected['run'].iloc[0]}" in said.stdout
    assert list(found) == ["label", "confidence"]
    assert found["label"].to_dict() == expected["predicted"].to_dict()
    assert found["confidence"].to_dict() == pytest.approx(expected["confidence"].to_dict(), abs=1.01e-4)
    assert found["confidence"].nunique() > 3


def test_a_row_of_a_search_gives_its_winner(project, tmp_path):
    runs = sdgbench.load_runs(project / "sdgbench-store").query("method == 'mine'").set_index("id")
    said = sdgbench.export("own", tmp_path / "best.safetensors", store=project / "sdgbench-store", only="row=Mine")
    (validated,) = (runs[name] for name in runs if name.startswith("accuracy") and name.endswith("/source_val"))
    assert validated.nunique() == 2
    assert said["run"] == validated.idxmax()
    with pytest.raises(sdgbench.InputError, match="overwrite=True"):
        sdgbench.export(said["run"], tmp_path / "best.safetensors", store=project / "sdgbench-store")


@pytest.mark.parametrize(
    ("only", "status", "message"),
    [
        ("row=Bent", 2, "needs the method bent. Give its --plugin"),
        ("row=ERM,Mine", 2, "2 runs of own match, and export takes one. Add --only for the row (ERM, Mine)"),
        ("row=Min", 2, "Did you mean 'Mine'?"),
        ("row=Adapted", 0, "Adapted adapts at test time, and the exported model does not"),
    ],
)
def test_export_says_what_is_wrong(project, tmp_path, only, status, message):
    line = "export", "own", "--only", only, "--out", tmp_path / "model.safetensors"
    assert message in in_process(*line, cwd=project, status=status).stderr


def test_load_model_gives_the_class_names_and_the_transform(project, model):
    loaded, expected = sdgbench.load_model(model), stored(project, "ERM").loc["owl/turned.jpg"]
    with Image.open(project / "images/night/owl/turned.jpg") as image, torch.no_grad():
        confidence, number = loaded(loaded.transform(image)[None]).softmax(1)[0].max(0)
    assert loaded.class_names == ["owl", "tit"]
    assert loaded.class_names[number] == expected["predicted"]
    assert confidence.item() == pytest.approx(expected["confidence"], abs=1e-4)


def test_any_file_name_stays_text_and_a_damaged_file_costs_only_its_label(project, model, tmp_path):
    (folder := tmp_path / "new").mkdir()
    names = ["=1+1.png", "-a.png", 'b, "c"\n.png', "d\re.png", os.fsdecode(b"\xff.png")]
    for name in names:
        shutil.copy(project / "images/night/owl/00.png", folder / name)
    (folder / "cut.png").write_bytes(b"\x89PNG")
    (folder / "gone.png").symlink_to("nowhere")
    (folder / "notes.txt").touch()
    said = in_process("predict", model, folder, "--out", "found.csv", cwd=tmp_path, status=0).stderr
    assert "No label for 2 unreadable files" in said
    with (tmp_path / "found.csv").open(newline="", errors="surrogateescape") as file:
        labels = {line["path"]: line["label"] for line in csv.DictReader(file)}
    assert not any(path.startswith(("=", "-")) for path in labels)
    assert {folder / path for path, label in labels.items() if label} == {folder / name for name in names}
    with pytest.warns(UserWarning, match="cut.png"):
        assert set(sdgbench.predict(model, folder).dropna()["path"]) == set(names)


def test_predict_names_bad_input_and_keeps_an_earlier_file(project, model, tmp_path):
    (tmp_path / "found.csv").write_text("mine")
    for line, message in [
        ((model, project / "images"), "add --yes"),
        ((model, tmp_path, "--yes"), "has no images"),
        ((model, tmp_path / "absent", "--yes"), "cannot read the folder"),
        ((tmp_path / "absent.safetensors", project / "images", "--yes"), "cannot read the weights"),
    ]:
        assert message in in_process("predict", *line, "--out", "found.csv", cwd=tmp_path, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
