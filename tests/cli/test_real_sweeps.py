import pandas as pd
import pytest

from tests import miniature
from tests.speed.memory import in_one_worker
from tests.support import mlflow_runs, sdgbench

pytestmark = pytest.mark.slow


def test_the_four_ablation_tables_run_on_real_pacs(real_data, tmp_path):
    tables = ["table-02", "table-04", "table-05", "table-12"]
    only = ("--seeds", 1, "--only", "source=cartoon")  # the other sources train the same rows
    sdgbench("run", *tables, "--scale", "smoke", *only, "--data", real_data, cwd=tmp_path)
    assert len(mlflow_runs(tmp_path / "sdgbench-store", "pacs")) == 27
    sdgbench("report", "--scale", "smoke", "--out", "out", cwd=tmp_path)
    cells = pd.read_parquet(tmp_path / "out/cells.parquet").query("column == 'Cartoon'")
    assert set(cells.loc[cells["table"].isin(tables), "state"]) == {"measured"}
    rows = cells.query("state == 'measured'").groupby("table")["row"].nunique().to_dict()
    assert rows == {"table-01": 2, "table-02": 12, "table-04": 9, "table-05": 8, "table-12": 3}


def test_a_pacs_trial_at_small_scale_peaks_under_2_gb(real_data, tmp_path):
    # Every step takes the same memory, so a few stand for all.
    line = ("table-01", "--scale", "small", "--seeds", 1, "--only", "row=CPerb", "--only", "source=sketch")
    runs = in_one_worker(tmp_path, *line, "--set", "steps=4", "--set", "evaluations=1", "--data", real_data)
    assert 500 < runs["speed/peak_memory_mib"].item() < 2e9 / 2**20


def test_the_demo_learns_and_says_how_to_go_on(tmp_path):
    done = sdgbench("demo", "--seeds", 1, cwd=tmp_path)
    assert "CPerb" in done.stdout
    assert "sdgbench ui" in done.stderr
    assert "run table-01" in done.stderr
    scores = [run.data.metrics["accuracy/source_val"] for run in mlflow_runs(tmp_path / "sdgbench-store", "demo")]
    assert len(scores) == 4
    assert min(scores) > 90


def test_a_part_of_each_of_the_twelve_tables_runs(real_data, real_lists, tmp_path):
    miniature.every_benchmark(tmp_path / "data", real_data)
    rows = "row=CPerb,O+I+IF+F+cons,CPerb (DSU),P4-equal,ViT+CPerb,CPerb (no shuffling)"
    only = ("--only", rows, "--only", "source=photo,clean,market1501,grid,imagenet,real,art")
    only += ("--set", "wideresnet.depth=10", "--set", "wideresnet.width=1")  # table-03 states its own at every scale
    sdgbench("run", "paper", "--scale", "smoke", "--seeds", 1, *only, "--data", "data", cwd=tmp_path)
    sdgbench("report", "paper", "--out", "out", cwd=tmp_path)
    cells = pd.read_parquet(tmp_path / "out/cells.parquet").query("state == 'measured'")
    assert cells["published"].notna().all()
    columns = cells.groupby("table")["column"].nunique().tolist()
    assert columns == [1, 1, 12, 1, 1, 1, 8, 4, 1, 6, 1, 1]


def test_pden_runs_on_each_of_its_benchmarks(real_data, real_lists, tmp_path):
    miniature.every_benchmark(tmp_path / "data", real_data)
    sweeps = ["pden-digits", "pden-cifar", "pden-synthia"]
    only = ("--only", "row=PDEN", "--only", "source=mnist,clean,highway_dawn")
    sdgbench("run", *sweeps, "--scale", "smoke", "--seeds", 1, *only, "--data", "data", cwd=tmp_path)
    sdgbench("report", *sweeps, "--out", "out", cwd=tmp_path)
    cells = pd.read_parquet(tmp_path / "out/cells.parquet").query("state == 'measured'")
    assert cells["published"].isna().all()
    # Four targets, five levels and ten targets, each with their average; and CIFAR-C's 19 corruptions.
    assert cells.groupby("table").size().to_dict() == {"pden-digits": 5, "pden-cifar": 25, "pden-synthia": 11}
    assert set(cells.query("adaptation")["table"]) == {"pden-cifar", "pden-synthia"}
