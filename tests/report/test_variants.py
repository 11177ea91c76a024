from pathlib import Path

import pandas as pd
import pytest

from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.caption import command as filling
from tests.report.support import unstored_table
from tests.support import record_launch


@pytest.fixture
def launch(store):
    def erm_from_photo(score, sweep="table-01", scale="small", seeds=1, overrides=()):
        plan = make_plan([sweep], scale=scale, seeds=seeds, overrides=overrides, only=["method=erm", "source=photo"])
        record_launch(store, plan, lambda run: score)

    return erm_from_photo


@pytest.fixture
def report(store, command):
    def first_photo_cell(*arguments):
        done = command("report", *arguments, "--store", store.folder, "--out", "out")
        assert done.returncode == 0, done.stderr
        return pd.read_parquet("out/cells.parquet").query("column == 'Photo'").iloc[0], done.stderr

    return first_photo_cell


def test_the_latest_real_launch_without_options_is_shown_unless_one_is_picked(launch, report):
    launch(10)
    launch(20, overrides=["lr=0.01"])
    launch(40, scale="medium")
    launch(30, scale="smoke")
    cell, messages = report("table-01")
    assert cell["mean"] == 40
    assert "left out --scale small\n" in messages
    assert "left out --scale small --set lr=0.01\n" in messages
    assert report("table-01", "--scale", "small")[0]["mean"] == 10
    assert report("table-01", "--scale", "smoke")[0]["mean"] == 30
    assert report("table-01", "--set", "lr=1e-2")[0]["mean"] == 20
    assert report("table-01", "--scale", "paper")[0]["state"] == "missing"


def test_seeds_extend_a_launch_and_never_shrink_it(launch, report):
    launch(10)
    launch(20, seeds=2)
    launch(30, seeds=1)
    assert report("table-01")[0][["mean", "seeds"]].tolist() == [15, 2]
    assert report("table-01", "--seeds", 1)[0][["mean", "seeds"]].tolist() == [10, 1]


@pytest.mark.parametrize("seeds", [None, 2])
def test_the_command_that_fills_a_table_keeps_its_seeds(sweep_file, seeds):
    plan = make_plan([sweep_file("extends: demo\nseed: [3, 4]")], seeds=seeds)
    assert ("--seeds 2" in filling(unstored_table(plan, lambda run: None))) == bool(seeds)


def test_a_table_that_was_never_launched_shows_the_runs_it_shares(launch, report):
    launch(10)
    assert report("table-02", "--scale", "small")[0][["row", "mean", "seeds"]].tolist() == ["O", 10, 1]


def test_a_table_outlives_its_file_and_a_revision(launch, report, sweep_file, monkeypatch):
    path = sweep_file("benchmark: pacs\nmethod: erm")
    launch(10, sweep=path)
    Path(path).unlink()
    monkeypatch.setattr(ERM, "revision", 2)
    assert report("mine")[0]["mean"] == report(path)[0]["mean"] == report()[0]["mean"] == 10


def test_an_edited_file_does_not_inherit_old_numbers(launch, report, sweep_file):
    launch(10, sweep=sweep_file("benchmark: pacs\nmethod: erm"), seeds=2)
    launch(20, sweep=sweep_file("benchmark: pacs\nmethod: erm\nlr: 0.5"))
    assert report("mine")[0][["mean", "planned_seeds"]].tolist() == [20, 1]


def test_a_file_never_shows_the_numbers_of_another_with_its_name(launch, report, sweep_file):
    launch(10, sweep=sweep_file("benchmark: pacs\nmethod: erm"))
    assert report(sweep_file("benchmark: pacs\nmethod: erm\nlr: 0.5"))[0]["state"] == "missing"
    launch(20, sweep=sweep_file("benchmark: pacs\nmethod: erm\nlr: 0.5", "table-01.yaml"))
    assert report("table-01", "--scale", "small")[0]["mean"] == 10
    assert report("table-01-custom")[0]["mean"] == 20
