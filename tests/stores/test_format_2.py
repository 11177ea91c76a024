"""A store of format 2 and a `train` folder of the same commit open whole, resume, take new runs and merge."""

import importlib
import json
import shutil
import sys

import pandas as pd
import pytest

import sdgbench
from sdgbench.orchestrator.support.version import VERSION, commit
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.records import read_records
from tests.stores import STORES
from tests.support import LOCAL

FIXTURE = STORES / "format-2"
KEPT = (FIXTURE / "kept.yaml", "--plugin", FIXTURE / "steady.py")
SECOND_SEED = ("--seeds", 2, "--only", "row=ERM,Averaged,Steady")
SCORES = json.loads((FIXTURE / "scores.json").read_text())
SPOOLED, KILLED = "7cbcbae2bd95c737", "82fa0239f4283fe4"  # the runs of the second seed


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FIXTURE / "store", tmp_path / "sdgbench-store")


@pytest.fixture
def trained(tmp_path):
    return shutil.copytree(FIXTURE / "train", tmp_path / "train")


def succeeded(done):
    assert done.returncode == 0, done.stderr
    return done.stderr


def format_of(marker):
    return json.loads(marker.read_text())["format"]


def assert_same_cells(command, *sweeps, store="sdgbench-store"):
    succeeded(command("report", *sweeps, "--seeds", 1, "--store", store, "--out", "out"))
    for sweep in sweeps:
        expected = pd.read_csv(FIXTURE / f"{sweep}.csv")
        pd.testing.assert_frame_equal(pd.read_csv(f"out/{sweep}.csv")[expected.columns], expected)


def assert_resumed_rightly(folder):
    records = read_records(Store(folder))
    for run_id in (SPOOLED, KILLED):
        assert {key: records[run_id].metrics[key] for key in SCORES[run_id]} == pytest.approx(SCORES[run_id], rel=1e-3)
    made_by = {
        run_id: (record.tags["version.sdgbench"], record.tags.get("commit")) for run_id, record in records.items()
    }
    both = "+".join(dict.fromkeys(["unknown", commit() or "unknown"]))
    assert made_by.pop(KILLED) == (f"0.1.0+{VERSION}", both)
    assert set(made_by.values()) == {("0.1.0", None)}


def test_the_store_opens_whole_and_reading_leaves_its_format(old, command):
    assert_same_cells(command, "kept", "weighty", "classy")
    succeeded(command("status", "--verify"))
    (weights,) = old.glob("weights/*")
    succeeded(command("export", weights.stem, "--out", "model.safetensors"))
    assert format_of(old / "store.json") == 2


def test_its_runs_keep_their_ids_with_either_kind_of_plugin(old, command, monkeypatch):
    assert " 0 to do" in succeeded(command("run", *KEPT, *LOCAL))
    monkeypatch.syspath_prepend(FIXTURE)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    noisy = importlib.import_module("noisy")
    try:
        (run,) = sdgbench.plan(noisy.SWEEP, plugins=[noisy.Noisy]).planned.runs
    finally:
        del sys.modules["noisy"]
    assert read_records(Store(old))[run.spec.id].state == "finished"


def test_its_interrupted_launch_resumes_and_it_takes_new_runs(old, command):
    shutil.copytree(FIXTURE / "interrupted", old, dirs_exist_ok=True)
    told = succeeded(command("run", *KEPT, *SECOND_SEED, *LOCAL))
    assert "4 runs: 3 stored, 1 to do" in told
    assert "resumed at step 28" in told
    assert_resumed_rightly(old)
    assert format_of(old / "store.json") == 3

    succeeded(command("run", FIXTURE / "weighty.yaml", "--seeds", 2, *LOCAL))
    (new,) = [record for record in read_records(Store(old)).values() if record.id not in SCORES]
    assert (new.state, new.tags["version.sdgbench"], new.tags["commit"]) == ("finished", VERSION, commit() or "unknown")
    assert_same_cells(command, "kept", "weighty")


def test_the_train_folder_resumes_takes_new_runs_and_merges(trained, store, command):
    succeeded(command("status", "--verify", "--store", trained))
    into = ("--out", trained, "--cpus-per-trial", 1)
    assert " 0 to do" in succeeded(command("train", *KEPT, *into))
    assert "resumed at step 28" in succeeded(command("train", *KEPT, *SECOND_SEED, *into))
    assert format_of(trained / "train.json") == 3
    assert len(sdgbench.merge(trained, store=store.folder).added) == 5
    assert_resumed_rightly(store.folder)

    succeeded(command("train", FIXTURE / "weighty.yaml", *into))
    assert len(sdgbench.merge(trained, store=store.folder).added) == 1
    assert_same_cells(command, "kept", store=store.folder)


def test_the_old_formats_merge_into_one_another(old, trained, command, tmp_path):
    first = shutil.copytree(STORES / "format-1/store", tmp_path / "first")
    merged = sdgbench.merge([old, trained], store=first)
    assert (len(merged.added), merged.unfinished) == (6, [KILLED])  # both formats have the run of weighty.yaml
    assert format_of(first / "store.json") == 3
    assert_same_cells(command, "kept", "weighty", "classy", store=first)
    succeeded(command("status", "--verify", "--store", first))

    assert len(sdgbench.merge(shutil.copytree(STORES / "format-1/store", tmp_path / "again"), store=old).added) == 5
