"""`import sdgbench`, as a script or a notebook uses it."""

import inspect
import json
import pkgutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest
import typer.main

import sdgbench
from sdgbench.orchestrator.api.launch_options import LaunchOptions
from sdgbench.orchestrator.cli.app import app
from tests.support import record_launch

COMMANDS = typer.main.get_command(app).commands
RUN_OPTIONS = {option.name: option for option in COMMANDS["run"].params if option.name != "sweeps"}
RUN_ARGUMENTS = inspect.signature(sdgbench.run).parameters


def test_importing_it_and_asking_for_help_load_no_heavy_library():
    script = (
        "import os, sys; before = dict(os.environ); import sdgbench; sdgbench.InputError;"
        "import sdgbench.orchestrator.cli.app; assert before == dict(os.environ);"
        "print(*{'torch', 'numpy', 'pandas', 'ray', 'mlflow', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_every_name_is_there_and_no_module_can_replace_one():
    named = [name for name in sdgbench.__all__ if name not in ("Position", "Weights")]
    assert [getattr(sdgbench, name).__name__ for name in named] == named
    assert (sdgbench.Position.__metadata__, sdgbench.Weights.__metadata__) == (("position",), ("weights",))
    assert set(sdgbench.__all__) <= set(dir(sdgbench))
    assert not set(sdgbench.__all__) & {module.name for module in pkgutil.iter_modules(sdgbench.__path__)}


def test_a_plan_has_the_commands_ids_and_creates_nothing(command, tmp_path):
    plan = sdgbench.plan("table-01", scale="small", seeds=1, only={"row": ["ERM", "CPerb"]}, overrides={"lr": 0.01})
    line = ("--scale", "small", "--seeds", 1, "--only", "row=ERM,CPerb", "--set", "lr=0.01", "--executor", "local")
    listed = json.loads(command("plan", "table-01", *line, "--json").stdout)["runs"]
    assert [(run.id, run.source, run.settings["lr"]) for run in plan.runs] == [
        (run["id"], run["source"], 0.01) for run in listed
    ]
    assert "8 runs at small scale" in repr(plan)
    assert plan.runs[0].id not in repr(plan)
    summary = plan.summary(store=tmp_path / "store", executor="local")
    assert f"{summary}\n" == command("plan", "table-01", *line).stdout
    assert plan.runs[0].id not in str(summary)
    assert plan.runs[0].id in command("plan", "table-01", *line, "--runs").stdout
    assert list(tmp_path.iterdir()) == []


def test_run_and_report_take_the_options_of_their_commands():
    assert set(RUN_ARGUMENTS) == {"sweeps", *RUN_OPTIONS}
    checked = {each.name for each in fields(LaunchOptions)}
    assert set(RUN_ARGUMENTS) == checked | set(inspect.signature(sdgbench.plan).parameters)
    for name, option in RUN_OPTIONS.items():
        assert RUN_ARGUMENTS[name].default == (None if option.envvar else option.default), name
    options = {option.name.replace("plugin_files", "plugins") for option in COMMANDS["report"].params}
    assert set(inspect.signature(sdgbench.report).parameters) == options


def test_the_variables_and_then_the_commands_defaults_stand_in(monkeypatch, tmp_path):
    def settings(**given):
        found = LaunchOptions.checked({name: each.default for name, each in RUN_ARGUMENTS.items()} | given)
        store, cache = found.open_store(), found.worker.cache
        return store.folder, found.worker.data, cache.folder, cache.limit / 2**30, store.is_embedded

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SDGBENCH_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", "xdg")
    assert settings() == (tmp_path / "sdgbench-store", None, tmp_path / "xdg/sdgbench", 2, True)
    values = {"store": "s", "data": "d", "cache": "c", "cache_limit": "0.5", "tracking_uri": "sqlite:///other.db"}
    assert set(values) == {name for name, option in RUN_OPTIONS.items() if option.envvar}
    for name, value in values.items():
        monkeypatch.setenv(RUN_OPTIONS[name].envvar, value)
    assert settings() == (tmp_path / "s", tmp_path / "d", tmp_path / "c", 0.5, False)
    assert settings(store="t", cache_limit=0)[::3] == (tmp_path / "t", 0)


OUT_OF_RANGE = [
    (name, limit + step)
    for name, option in RUN_OPTIONS.items()
    for limit, step in [(option.min, -1), (option.max, 1)]
    if limit is not None
]
MISTAKEN = [
    *[("seeds", [0, 1]), ("seeds", True), ("retries", 1.5), ("cache_limit", float("nan")), ("gpus_per_trial", 2)],
    *[("executor", "slurm"), ("device", 0), ("compile", True), ("select", "best"), ("autoscale", "no")],
    *[("data", 3), ("only", [1]), ("overrides", 0.1), ("scale", 1), ("rerun", [1]), ("tracking_uri", "x")],
]


@pytest.mark.parametrize(("name", "value"), OUT_OF_RANGE + MISTAKEN)
def test_a_bad_argument_is_named_before_anything_is_made(tmp_path, name, value):
    assert len(OUT_OF_RANGE) >= 9
    with pytest.raises(sdgbench.InputError, match=name.replace("_", ".")):
        sdgbench.run("demo", **{"store": tmp_path / "new", "executor": "local", "scale": "smoke", name: value})
    assert list(tmp_path.iterdir()) == []


def test_a_plan_takes_no_further_planning_options(here):
    with pytest.raises(sdgbench.InputError, match=r"give seeds to `sdgbench\.plan`"):
        sdgbench.run(sdgbench.plan("demo", scale="smoke"), seeds=1, **here)


def test_a_key_that_an_option_leaves_unused_is_a_warning_everywhere(command, sweep_file):
    path = sweep_file("{benchmark: demo, scale: smoke, warm_up: 0.1, rows: {ERM: {method: erm}}}")
    with pytest.warns(UserWarning, match="warm_up") as caught:
        sdgbench.plan(Path(path), overrides={"lr": 0.5})
    assert caught[0].filename == __file__
    assert f"warning: {caught[0].message}" in command("plan", path, "--set", "lr=0.5").stderr


def test_a_plan_is_trained_with_its_own_plugin_and_reported(own_method, sweep, here, tmp_path, monkeypatch, capsys):
    plan = sdgbench.plan(sweep, plugins=[own_method("print('as planned')")])
    assert sdgbench.plan(sweep, plugins=own_method("print('edited')")).runs[0].id != plan.runs[0].id
    result = sdgbench.run(plan, **here)
    assert set(capsys.readouterr().out.splitlines()) == {"as planned"}
    assert (result.unfinished, list(result.tables), set(result.cells["state"])) == ([], ["own"], {"measured"})
    assert list(sdgbench.load_runs(here["store"])["id"]) == [plan.runs[0].id]

    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    assert set(sdgbench.report("own", store=here["store"]).cells["state"]) == {"missing"}
    own_method("print('as planned')")
    for named, plugins in [("own", None), (plan, None), (sweep, tmp_path / "mine.py")]:
        pd.testing.assert_frame_equal(sdgbench.report(named, store=here["store"], plugins=plugins).cells, result.cells)
    assert list(empty.iterdir()) == []
    sdgbench.report("own", store=here["store"], out="out")
    pd.testing.assert_frame_equal(pd.read_parquet("out/cells.parquet"), result.cells)


def test_a_failed_run_is_a_warning_and_in_the_result(own_method, sweep, here):
    sweep["rows"]["ERM"] = {"method": "erm"}
    with pytest.warns(RuntimeWarning, match="1 of 2 runs did not finish.*no such layer"):
        result = sdgbench.run(sweep, plugins=own_method("raise KeyError('no such layer')"), retries=0, **here)
    assert [(run.state, "no such layer" in run.error) for run in result.unfinished] == [("failed", True)]
    assert dict(result.cells[["row", "state"]].to_numpy())["ERM"] == "measured"
    assert "no such layer" in repr(result)
    assert "no such layer" in result._repr_html_()


def test_a_report_shows_what_was_launched_with_names_as_text(store, command):
    sweep = {"name": "odd", "benchmark": "demo", "seeds": 1, "rows": {"<b>ERM": {"method": "erm"}}}
    record_launch(store, sdgbench.plan(sweep, overrides={"lr": 0.5}).planned, lambda run: 42)
    record_launch(store, sdgbench.plan(sweep).planned, lambda run: 17)
    report = sdgbench.report(sweep, store=store.folder, overrides={"lr": 0.5})
    assert set(report.cells["mean"]) == {42}
    assert "<td>&lt;b&gt;ERM</td><td>42.0" in report._repr_html_()
    assert "left out" in report.messages[0]
    assert report.text + "\n" == command("report", "odd", "--set", "lr=0.5", "--store", store.folder).stdout

    edited = sweep | {"lr": 0.25}
    assert set(sdgbench.report(edited, store=store.folder).cells["state"]) == {"missing"}
    with pytest.raises(sdgbench.InputError, match="there is no store"):
        sdgbench.report(store=store.folder / "absent")
