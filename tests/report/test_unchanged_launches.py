"""A report may skip planning, and so importing torch, only where planning would give the stored table."""

import math
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.sweep import signatures
from sdgbench.orchestrator.planning.sweep.names import shipped
from sdgbench.orchestrator.report.replanning import Request, Source, plan_again
from tests import miniature
from tests.support import record_launch, sdgbench

OWN = "benchmark: demo\nmethod: erm\nscale: smoke\nseeds: 1\n"


@pytest.fixture(autouse=True)
def new_files_count_as_old(monkeypatch):
    monkeypatch.setattr(signatures, "IMPORTED_AT", math.inf)


def reported(store, out, *words):
    """The modules that the command imported, and the files that it wrote."""
    profiling = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = sdgbench("report", *words, "--store", store.folder, "--out", out, cwd=out.parent, env=profiling)
    files = {file.relative_to(out): file.read_bytes() for file in out.rglob("*") if file.is_file()}
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}, files


@pytest.mark.slow
def test_an_unchanged_launch_is_reported_without_torch_and_an_edited_one_is_planned(store, tmp_path):
    (sweep := tmp_path / "own.yaml").write_text(OWN)
    record_launch(store, make_plan([str(sweep)], purpose="signed"), lambda run: 43.5)
    imported, quick = reported(store, tmp_path / "quick", "own")
    assert imported.isdisjoint({"torch", "mlflow", "sqlalchemy", "matplotlib.figure"})
    assert b"43.5" in quick[Path("own.md")]

    imported, planned = reported(store, tmp_path / "planned", "own", "--seeds", "1")
    assert "torch" in imported
    assert planned == quick

    sweep.write_text(OWN + "lr: 0.123\n")
    assert b"43.5" not in reported(store, tmp_path / "edited", "own")[1][Path("own.md")]


@pytest.mark.parametrize("file", ["orchestrator/methods/erm.py", "sweeps/published.csv", "models/new.py"])
def test_any_edit_of_sdgbench_changes_the_signature(file, tmp_path, monkeypatch):
    for name in ("orchestrator/methods/erm.py", "sweeps/published.csv", "models/resnet.py"):
        (tmp_path / name).parent.mkdir(parents=True)
        shutil.copy(signatures._PACKAGE / name, tmp_path / name)
    monkeypatch.setattr(signatures, "_PACKAGE", tmp_path)
    before = signatures.signature("demo")
    assert before == signatures.signature("demo") != signatures.signature("table-01")
    with (tmp_path / file).open("a") as edited:
        edited.write("\n")
    assert signatures.signature("demo") not in ("", before)


def test_a_file_that_changed_while_the_process_ran_gives_no_signature(tmp_path, monkeypatch):
    (sweep := tmp_path / "own.yaml").write_text(OWN)
    monkeypatch.setattr(signatures, "IMPORTED_AT", sweep.stat().st_ctime - 0.001)
    assert signatures.signature(str(sweep)) == ""


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (OWN + "backbone: resnet18\nweights: start.pth", {}),
        (OWN + "backbone: resnet18", {"overrides": ["weights=start.pth"]}),
        (OWN + "backbone: resnet18\nrows: {A: {grid: {weights: [none, start.pth]}}}", {}),
        (OWN + "backbone: resnet18\nsearch: {draws: 2, space: {weights: [none, start.pth]}}", {}),
        (OWN + "backbone: {name: timm, model: resnet10t}\nweights: none", {}),
        (OWN + "rows: {A: {search: {draws: 2}}, B: {settings_from: {row: A}}}", {}),
        ("benchmark: {name: folder, path: birds}\nmethod: erm", {}),
        ("benchmark: demo\nmethod: erm\nseed: [0, 1]", {"seeds": 2}),
        (OWN, {"select": "augmented-val"}),
    ],
)
def test_a_sweep_that_rests_on_more_gets_no_signature(text, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(40):
        miniature.image(Path("birds", ["day", "night"][number % 2], ["owl", "tit"][number // 20], f"{number}.png"))
    Path("start.pth").write_bytes(b"first")
    Path("own.yaml").write_text(text)
    assert make_plan(["own.yaml"], purpose="signed", **options).layouts[0].signature == ""


def test_a_launch_that_keeps_the_seeds_of_an_earlier_one_loses_its_signature(store):
    with store.write_lock():
        saved = [store.save_layouts(make_plan(["demo"], seeds=n, purpose="signed").layouts)[0] for n in (1, 2, 1)]
    assert [bool(each.signature) for each in saved] == [True, True, False]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"scale": "smoke", "seeds": 2, "overrides": ["recipe.clip_norm=2"]}])
def test_every_signed_launch_is_what_planning_gives_again(options, store):
    names = [name for name in shipped() if not name.startswith(("domainbed-", "full-grid"))]  # those take seconds each
    names = ["demo", "table-01", "figure-04", "domainbed-pacs"] if options else names
    with store.write_lock():
        store.save_layouts([make_plan([name], purpose="signed", **{"seeds": 1} | options).layouts[0] for name in names])
    signed = [launch for launch in store.layouts() if launch.signature]
    assert len(signed) > 0.8 * len(names)
    for launch in signed:
        assert plan_again(Source.of_launch(launch), Request(), launch, [launch], ()) == replace(launch, signature="")
