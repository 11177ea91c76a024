"""A report plans each sweep again, and shows a stored launch only under a label."""

import re
import shutil
from pathlib import Path

import pytest

import sdgbench
from sdgbench.orchestrator.benchmarks.demo import Demo
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.recipe import FineTuning, Recipe
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain
from tests.support import record_launch

LABEL = "as it was launched"
PLUGIN = "from sdgbench.orchestrator.methods.erm import ERM\nclass Mine(ERM):\n    name = 'mine'\n    version = 1\n"
SWEEP = "benchmark: demo\nrows: {Mine: {method: mine}}\n"


def launch(store, score, sweep, **options):
    record_launch(store, sdgbench.plan(sweep, **options).planned, lambda run: score)


def shown(store, sweep, **options):
    """The first cell's mean or state, and whether the table is labelled as not current."""
    report = sdgbench.report(sweep, store=store.folder, **options)
    cell, is_labelled = report.cells.iloc[0], LABEL in " ".join(report.text.split())
    assert is_labelled == bool(cell["launch"])
    return cell["mean"] if cell["state"] == "measured" else cell["state"], is_labelled


@pytest.fixture
def project(empty_store, tmp_path, monkeypatch):
    """The store of a project in which `main.yaml` was launched with a plugin."""
    store = Store(shutil.copytree(empty_store, tmp_path / "project" / "store"))
    monkeypatch.chdir(tmp_path / "project")
    Path("main.yaml").write_text(SWEEP)
    Path("mine.py").write_text(PLUGIN)
    launch(store, 70, "main.yaml", plugins="mine.py")
    return store


def test_a_corrected_default_leaves_the_old_number_only_to_its_launch(store, monkeypatch, tmp_path):
    with monkeypatch.context() as before:
        before.setattr(Demo, "recipe", {**Demo.recipe, "weight_decay": 0.123})
        launch(store, 70, "demo")
    assert shown(store, "demo") == ("missing", False)
    (name,) = re.findall(r"demo@\w+", " ".join(sdgbench.report("demo", store=store.folder).messages))
    assert shown(store, name, out=tmp_path / "out") == (70, True)
    assert LABEL in (tmp_path / "out" / f"{name}.tex").read_text()
    assert not (tmp_path / "out" / "demo.tex").exists()
    with pytest.raises(sdgbench.InputError, match=f"unknown launch 'demo@0'.*{name}"):
        shown(store, "demo@0")


@pytest.mark.parametrize("part", [Recipe, FineTuning, ERM])
def test_any_raised_revision_empties_the_cell_of_a_dict(store, monkeypatch, part):
    launch(store, 70, {"benchmark": "digits", "method": "erm", "shots": 1})
    assert shown(store, "sweep") == (70, False)
    monkeypatch.setattr(part, "revision", part.revision + 1)
    assert shown(store, "sweep") == ("missing", False)


def test_an_edit_that_is_undone_brings_back_the_table_with_its_seeds(project):
    Path("mine.py").write_text(PLUGIN.replace("1", "2"))
    assert shown(project, "main") == ("missing", False)
    launch(project, 20, "main.yaml", plugins="mine.py", seeds=1)
    assert shown(project, "main") == (20, False)
    Path("mine.py").write_text(PLUGIN)
    for sweep, given in [("main", None), ("main.yaml", None), ("main.yaml", "mine.py")]:
        cells = sdgbench.report(sweep, store=project.folder, plugins=given).cells
        assert cells.iloc[0][["mean", "seeds", "planned_seeds"]].tolist() == [70, 3, 3]


def test_a_moved_project_sees_its_edits(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    store = Store(moved / "store")
    (moved / "main.yaml").write_text(SWEEP + "table: {decimals: 3}")
    assert "70.000" in sdgbench.report("main", store=store.folder).text
    (moved / "mine.py").write_text(PLUGIN.replace("1", "2"))
    assert shown(store, "main") == ("missing", False)
    assert not any(str(tmp_path) in file.read_text() for file in store.folder.glob("launches/*.json"))


def test_a_relative_path_in_an_option_starts_where_it_was_typed(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("start.pth").write_bytes(b"first")
    launch(store, 70, "table-01", overrides=["weights=start.pth"], only=["row=ERM"], seeds=1)
    monkeypatch.chdir(store.folder)
    assert shown(store, "table-01") == (70, False)
    (tmp_path / "start.pth").write_bytes(b"second")
    assert shown(store, "table-01") == ("missing", False)


@pytest.mark.parametrize("gone", ["main.yaml", "mine.py"])
def test_what_cannot_be_planned_is_labelled_and_the_message_names_the_file(project, gone):
    Path(gone).unlink()
    assert shown(project, "main") == shown(project, "main.yaml") == shown(project, None) == (70, True)
    assert gone in sdgbench.report("main", store=project.folder).messages[0]


def test_a_copy_of_the_plugin_takes_the_place_of_the_launched_one(project):
    Path("copy.py").write_text(PLUGIN.replace("1", "2"))
    assert shown(project, "main", plugins="copy.py") == ("missing", False)


def test_a_class_is_current_only_where_it_is_given(store):
    class Own(ERM):
        name = "own"

    launch(store, 70, {"benchmark": "demo", "method": "own"}, plugins=Own)
    assert (shown(store, "sweep"), shown(store, "sweep", plugins=Own)) == ((70, True), (70, False))


def test_no_code_that_came_with_a_store_is_run(project, command, tmp_path):
    Path(file := project.folder / "mine.py").write_text(PLUGIN)
    launch(project, 70, {"name": "inner", "benchmark": "demo", "method": "mine"}, plugins=file)
    demo = Demo()
    project.pin_data("demo", {n: PinnedDomain(demo.read(Path(), n).fingerprints(), []) for n in demo.domains})
    plugins.load_all(())
    assert command("merge", project.folder, "--store", "merged").returncode == 0
    merged, theirs = Store(tmp_path / "merged"), tmp_path / "project" / "mine.py"
    assert shown(merged, "main", plugins=theirs) == (70, False)
    for each in (file, theirs):
        each.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n{PLUGIN}")
    assert shown(merged, "main") == shown(project, "inner") == (70, True)
    assert not (tmp_path / "ran").exists()


def test_a_merged_shipped_sweep_is_current_without_its_data(store, command, tmp_path):
    launch(store, 70, "reproduce-digits", seeds=1, only=["row=ERM"])
    store.pin_data("digits", {"mnist": PinnedDomain({}, [])})
    assert command("merge", store.folder, "--store", "merged").returncode == 0
    assert shown(Store(tmp_path / "merged"), "reproduce-digits", out=tmp_path / "out") == (70, False)
    assert "70.0" in (tmp_path / "out" / "reproduce-digits.tex").read_text()


def test_other_launches_leave_the_declared_tables_files_alone(store, tmp_path):
    def written(**options):
        sdgbench.report("demo", store=store.folder, out=tmp_path / "out", **options)
        return {file.name: file.read_text() for file in (tmp_path / "out").glob("*.tex")}

    launch(store, 20, "demo", scale="smoke", seeds=1)
    assert list(written()) == ["demo@smoke.tex"]
    launch(store, 70, "demo", seeds=1)
    launch(store, 20, "demo", scale="smoke", seeds=1)
    launch(store, 30, "demo", overrides=["lr=0.9"], seeds=1)
    assert "70.0" in written()["demo.tex"]
    files = written(overrides=["lr=0.9"])
    (other,) = files.keys() - {"demo.tex", "demo@smoke.tex"}
    assert ("70.0" in files["demo.tex"], "20.0" in files["demo@smoke.tex"], "30.0" in files[other]) == (True,) * 3
    assert len({re.search(r"\\label\{.*\}", text)[0] for text in files.values()}) == 3


def test_a_sweep_that_was_never_launched_borrows_no_options(store):
    launch(store, 30, "table-01", overrides=["lr=0.9"], scale="small", only=["row=ERM"], seeds=1)
    cells = sdgbench.report("table-02", store=store.folder).cells
    assert cells[["state", "scale", "overrides"]].drop_duplicates().to_numpy().tolist() == [["missing", "paper", ""]]
    assert shown(store, "table-02", overrides=["lr=0.9"], scale="small") == (30, False)


def test_shared_runs_at_the_declared_scale_come_before_a_smoke_launch(store):
    launch(store, 70, "table-01", only=["row=ERM"], seeds=1)
    launch(store, 20, "table-02", scale="smoke", only=["row=O"], seeds=1)
    assert shown(store, "table-02") == (70, False)


def test_load_runs_reads_the_store_that_the_variable_names(store, monkeypatch):
    launch(store, 70, "demo", only=["row=ERM"], seeds=1)
    monkeypatch.setenv("SDGBENCH_STORE", str(store.folder))
    assert list(sdgbench.load_runs()["method"]) == ["erm"]
