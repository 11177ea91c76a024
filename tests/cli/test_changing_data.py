"""Data that arrives late or changes."""

import shutil

import pandas as pd

from tests import miniature
from tests.support import LOCAL, client, in_process, mlflow_runs


def test_a_late_target_is_missing_and_then_scored_from_the_stored_weights(tmp_path, command, store):
    miniature.imagenet(tmp_path / "data", targets=("a",))
    line = ("run", "table-08", "--scale", "smoke", "--seeds", 1, "--data", "data", "--set", "backbone=convnet")
    line += ("--only", "row=ResNet-50,CPerb")
    store = store.folder.rename(tmp_path / "sdgbench-store")

    def states():
        command("report", "table-08", "--out", "out")
        return pd.read_parquet(tmp_path / "out/cells.parquet").query("row != 'AdvProp'")["state"].tolist()

    first = in_process(*line, *LOCAL, cwd=tmp_path, status=0)
    assert "domain stylized is not at hand" in first.stderr
    assert states() == ["missing", "measured", "missing", "measured"] * 2
    assert "2 stored, 0 to do" in command(*line).stderr

    miniature.imagenet(tmp_path / "data")
    assert "2 to evaluate from stored weights" in command("plan", *line[1:]).stdout
    in_process(*line, *LOCAL, cwd=tmp_path, status=0)
    assert states() == ["measured"] * 8
    for run in mlflow_runs(store, "imagenet"):
        assert "sdgbench.retrained" not in run.data.tags
        assert len(client(store).get_metric_history(run.info.run_id, "loss/total")) == 3


def test_a_folder_needs_no_data_option_and_its_label_guards_the_store(tiny_pacs, tmp_path, command, store):
    store.folder.rename(tmp_path / "sdgbench-store")
    shutil.copytree(tiny_pacs / "pacs/images", tmp_path / "My Set")
    (tmp_path / "mine.yaml").write_text("benchmark: {name: folder, path: My Set}\nmethod: cperb\nsource: photo")
    assert "missing" not in in_process("run", "mine.yaml", "--scale", "smoke", *LOCAL, cwd=tmp_path, status=0).stdout
    (run,) = mlflow_runs(tmp_path / "sdgbench-store", "folder:My Set")
    assert "accuracy_32/art_painting" in run.data.metrics

    miniature.image(tmp_path / "My Set/photo/dog/new.png")
    done = command("run", "mine.yaml", "--scale", "smoke")
    assert done.returncode == 2
    assert "photo/train has 15 images and had 14" in done.stderr
