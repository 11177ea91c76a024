"""Data that arrives late or changes."""

import math
import shutil

import pandas as pd
import pytest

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

    trained = {run.info.run_id for run in mlflow_runs(store, "imagenet")}
    miniature.imagenet(tmp_path / "data")
    assert "2 to evaluate from stored weights" in command("plan", *line[1:]).stdout
    in_process(*line, *LOCAL, cwd=tmp_path, status=0)
    assert states() == ["measured"] * 8
    for run in mlflow_runs(store, "imagenet"):
        assert run.info.run_id in trained
        assert len(client(store).get_metric_history(run.info.run_id, "loss/total")) == 3


@pytest.mark.slow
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


@pytest.mark.slow
def test_mlflows_means_over_targets_follow_a_domain_that_is_added_or_removed(tmp_path, store):
    birds = miniature.birds(tmp_path / "birds")
    settings = "backbone: convnet\nimage_size: 16\nsteps: 30\nlr: 0.05\nbatch_size: 8\nseeds: 1\nkeep_weights: true"
    (tmp_path / "t.yaml").write_text(f"benchmark: {{name: folder, path: birds}}\nmethod: erm\nsource: day\n{settings}")

    def means():
        line = ("run", "t.yaml", "--scale", "small", "--set", "eval_images=100", "--store", store.folder, *LOCAL)
        in_process(*line, cwd=tmp_path, status=0)
        (run,) = mlflow_runs(store.folder, "folder:birds")
        return [run.data.metrics[f"accuracy_100/target_mean{detail}"] for detail in ("", "/pooled")]

    assert means() == [100, 100]
    # At dusk, each of 10 birds has the other's colour.
    for name, other in [("owl", "tit"), ("tit", "owl")]:
        shutil.copytree(birds / "night" / other, birds / "dusk" / name, ignore=lambda _, names: sorted(names)[5:])
    assert means() == pytest.approx([50, 80])
    shutil.rmtree(birds / "dusk")
    assert means() == [100, 100]

    shutil.copytree(birds / "night", birds / "dawn")
    in_process(
        "run", "t.yaml", "--scale", "small", "--set", "eval_images=9", "--store", store.folder, *LOCAL, cwd=tmp_path
    )
    assert math.isnan(mlflow_runs(store.folder, "folder:birds")[0].data.metrics["accuracy_100/target_mean"])
