"""A store that an earlier release wrote opens whole. README.md says how it was made."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import alembic.command
import pandas as pd
import pytest
from alembic.config import Config

from sdgbench.orchestrator.tracking.mlflow.address import Address
from sdgbench.orchestrator.tracking.mlflow.internals import migrations
from tests.support import LOCAL, client, mlflow_runs

FIXTURE = Path(__file__).with_name("format-1")
LAUNCH = ("run", FIXTURE / "kept.yaml", "--set", "mixpatch.scope=image")  # the default in format 1


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FIXTURE / "store", tmp_path / "sdgbench-store")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "driver.lock"}


def assert_same_cells(command):
    assert command("report", "kept", "--out", "out").returncode == 0
    expected = pd.read_csv(FIXTURE / "cells.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out/kept.csv")[expected.columns], expected)


def test_it_reports_the_same_cells_and_needs_no_training(old, command):
    assert_same_cells(command)
    assert "6 runs: 6 stored, 0 to do" in command(*LAUNCH).stderr
    assert json.loads((old / "store.json").read_text()) == {"format": 3}
    assert all(client(old).list_artifacts(run.info.run_id) for run in mlflow_runs(old, "demo"))


def test_corrected_runs_are_trained_beside_the_old_ones(old, command):
    assert "6 runs: 2 stored, 4 to do" in command("run", FIXTURE / "kept.yaml", *LOCAL).stderr
    assert "6 runs: 6 stored, 0 to do" in command(*LAUNCH).stderr


def test_its_waiting_results_are_delivered_and_its_checkpoint_is_resumed(old, command):
    shutil.copytree(FIXTURE / "interrupted", old, dirs_exist_ok=True)
    told = command(*LAUNCH, "--seeds", 3, *LOCAL).stderr
    assert "9 runs: 8 stored, 1 to do" in told
    assert "resumed at step 2" in told
    runs = {run["id"]: run["metrics"] for run in json.loads(command("status", "--json").stdout)["runs"]}
    for run_id, expected in json.loads((FIXTURE / "interrupted.json").read_text()).items():
        assert {key: runs[run_id][key] for key in expected} == pytest.approx(expected, rel=1e-3)


def test_runs_deleted_in_the_ui_are_missing(old, command):
    for run in mlflow_runs(old, "demo"):
        if run.data.params["method"] == "erm":
            client(old).delete_run(run.info.run_id)
    command("report", "kept", "--out", "out")
    assert set(pd.read_csv("out/kept.csv").query("row == 'ERM'")["state"]) == {"missing"}


@pytest.mark.slow
def test_an_older_mlflow_schema_is_read_as_it_is_and_backed_up_before_a_launch(old, command):
    config = Config()
    config.set_main_option("script_location", str(migrations()))
    config.set_main_option("sqlalchemy.url", Address.of_file(old / "mlflow.db").private)
    alembic.command.downgrade(config, "-1")
    before = contents(old)
    assert_same_cells(command)
    assert contents(old) == before
    assert "6 stored" in command(*LAUNCH).stderr
    assert [path.read_bytes() for path in old.glob("*.backup")] == [before[old / "mlflow.db"]]
    assert len(mlflow_runs(old, "demo")) == 6


@pytest.mark.parametrize("newer", ["store format 4", "newer MLflow"])
def test_what_is_newer_is_refused_untouched(old, command, newer):
    if newer == "newer MLflow":
        with closing(sqlite3.connect(old / "mlflow.db")) as database, database:
            database.execute("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    else:
        (old / "store.json").write_text('{"format": 4, "id": ["of another shape"]}')
    before = contents(old)
    for line in (LAUNCH, ("status",), ("report",), ("ui",)):
        done = command(*line)
        assert (done.returncode, newer in done.stderr) == (2, True), done.stderr
    assert contents(old) == before


def test_an_address_that_lacks_the_stores_runs_is_refused(old, command, tmp_path):
    before = contents(old)
    for line in (LAUNCH, ("report",)):
        assert "has no runs of" in command(*line, "--tracking-uri", "sqlite:///other.db").stderr
    assert contents(old) == before
    assert not (tmp_path / "other.db").exists()
