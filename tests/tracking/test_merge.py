"""`train`, and `merge` of its folders and of other stores."""

import json
import math
import multiprocessing
import os
import shutil
import signal
import socket
import sys
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient

import sdgbench
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking import merge as merging
from sdgbench.orchestrator.tracking.files.run_files import run_files
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from sdgbench.orchestrator.tracking.files.verification import verify
from sdgbench.orchestrator.tracking.mlflow.whole_runs import read_whole_run
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Finished
from tests.bare_machine import bare_python
from tests.stores import STORES
from tests.support import LOCAL, client, free_port, in_process, record_launch, running, wait_for

SWEEP = """
benchmark: demo
scale: smoke
steps: 3
eval_images: 16
rows:
  ERM: {method: erm}
  CPerb: {method: cperb}
  CPerb + EMA: {method: cperb, scoring.average: ema}
"""
ONE = ("--only", "row=ERM", "--seeds", 1)
OLD_STORE = STORES / "format-1/store"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with the sweep, and `out` with one finished run. Its weights are kept."""
    folder = tmp_path_factory.mktemp("trained")
    (folder / "mine.yaml").write_text(SWEEP.replace("scale: smoke", "scale: small\nbatch_size: 8\nevaluations: 1"))
    train(folder, "--out", "out", status=0)
    return folder


@pytest.fixture
def here(trained, tmp_path):
    return shutil.copytree(trained, tmp_path, dirs_exist_ok=True)


def train(folder, *options, status):
    return in_process("train", "mine.yaml", *ONE, "--cpus-per-trial", 1, *options, cwd=folder, status=status)


def only_run(folder):
    (run_id,) = TrainFolder(folder).run_ids()
    return run_id, TrainFolder(folder).read_run(run_id)


def content(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stored(store):
    """Each run's record in MLflow, its artifacts and its other files."""
    found = {}
    for run_id, record in read_records(store).items():
        run = read_whole_run(client(store.folder), record.mlflow_id)
        run.points.sort()
        run.tags = {k: v for k, v in run.tags.items() if k not in ("sdgbench.merged_from", "mlflow.runName")}
        files = {file: (store.folder / file).read_bytes() for file in run_files(store)[run_id]}
        found[run_id] = run, content(store.artifacts / "demo" / record.mlflow_id / "artifacts"), files
    return found


def test_a_run_arrives_whole_with_whatever_it_has_and_only_once(here, store, empty_store):
    out = TrainFolder(here / "out")
    run_id, run = only_run(out.folder)
    run.points += [("of/a/later/release", 1.5, run.start, 2)]
    run.tags |= {"sdgbench.later": "yes"}
    out.write_run(run_id, run)
    (out.folder / "later").mkdir()
    (out.folder / f"later/{run_id}.ema.bin").write_bytes(b"more")
    (out.run_artifacts(run_id) / "later.txt").write_bytes(b"text")
    before = content(out.folder)

    assert sdgbench.merge(out.folder, store=store.folder).added == [run_id]
    arrived, artifacts, files = stored(store)[run_id]
    assert arrived == run.model_copy(update={"points": sorted(run.points)})
    assert artifacts == content(out.run_artifacts(run_id))
    assert {Path(f"weights/{run_id}.safetensors"), Path(f"later/{run_id}.ema.bin")} <= files.keys()
    assert files.items() <= before.items()
    assert content(out.folder) == before

    launches = content(store.folder / "launches")
    assert str(sdgbench.merge([out.folder], store=store.folder)) == "1 run: 1 already there."
    assert content(store.folder / "launches") == launches

    # From store to store, into one that has been moved.
    second = Store(shutil.copytree(empty_store, here / "second"))
    sdgbench.merge(shutil.move(store.folder, here / "moved"), store=second.folder)
    assert stored(second) == {run_id: (arrived, artifacts, files)}


@pytest.mark.parametrize(("their_loss", "is_named"), [(0.5, False), (0.6, True)])
def test_a_run_that_fine_tuned_another_training_of_its_parent_is_named(store, tmp_path, their_loss, is_named):
    theirs = Store(shutil.copytree(store.folder, tmp_path / "theirs"))
    plan = make_plan(["pden-few-shot"], scale="smoke", seeds=1, only=["row=PDEN", "shots=1"])
    (child,) = [run for run in plan.runs if run.spec.parent]
    record_launch(store, plan, lambda run: [] if run.spec.parent else Finished(10, {"loss/total": 0.5}))
    record_launch(theirs, plan, lambda run: Finished(10, {"loss/total": their_loss}))
    theirs.pin_data("digits", {"mnist": PinnedDomain({}, [])})
    said = str(sdgbench.merge(theirs.folder, store=store.folder))
    assert read_records(store)[child.spec.id].state == "finished"
    assert (f"--rerun {child.spec.id}" in said) == is_named


def test_a_second_training_never_mixes_with_the_first_but_the_same_one_gains_scores(here, store):
    run_id, run = only_run(here / "out")
    diverged_readout = run.model_copy(update={"points": [*run.points, ("ema-1/accuracy/x", math.nan, run.start, 3)]})
    TrainFolder(here / "out").write_run(run_id, diverged_readout)
    sdgbench.merge(here / "out", store=store.folder)
    first = repr(stored(store))

    other = TrainFolder(shutil.copytree(here / "out", here / "other"))
    points = [(key, value + 2.5, time, step) for key, value, time, step in run.points] + [("new", 1.0, run.start, 3)]
    other.write_run(run_id, run.model_copy(update={"points": points}))
    result = sdgbench.merge(other.folder, store=store.folder)
    assert result.differences == {run_id: pytest.approx(2.5)}
    assert "differ by up to 2.5" in str(result)
    assert repr(stored(store)) == first

    train(here, "--out", "out", "--set", "eval_images=8", status=0)
    assert sdgbench.merge(here / "out", store=store.folder).extended == [run_id]
    assert {"accuracy_8/target_mean", "accuracy_16/target_mean"} <= read_records(store)[run_id].metrics.keys()


def test_weights_can_follow_the_scores_and_a_refused_name_costs_nothing_else(here, store):
    run_id, run = only_run(here / "out")
    weights = shutil.move(here / "out/weights", here / "later")
    odd = TrainFolder(shutil.copytree(here / "out", here / "odd"))
    odd.write_run(run_id, run.model_copy(update={"points": [("loss/a+b", 1.0, run.start, 1), *run.points]}))
    assert "merged without loss/a+b" in str(sdgbench.merge(odd.folder, store=store.folder))
    assert (stored(store)[run_id][0].points, stored(store)[run_id][2]) == (sorted(run.points), {})

    shutil.move(weights, here / "out/weights")
    assert sdgbench.merge(here / "out", store=store.folder).extended == [run_id]
    assert content(store.folder / "weights") == content(here / "out/weights") != {}


def test_a_folder_that_lost_a_record_says_so_and_keeps_the_weights(here):
    (record,) = here.glob("out/runs/*/run.json")
    record.unlink()
    assert [(each.path, each.problem) for each in verify(here / "out").damaged] == [(record, "is missing")]
    assert f"{record} is missing" in in_process("merge", "out", "--store", "new", cwd=here, status=2).stderr
    assert f"{record} is missing" in train(here, "--out", "out", status=2).stderr
    assert content(here / "out/weights")


def test_train_can_train_a_run_again(here):
    run_id, first = only_run(here / "out")
    train(here, "--out", "out", "--rerun", run_id, status=0)
    assert only_run(here / "out")[1].start > first.start


def test_an_unfinished_run_brings_its_checkpoint_and_gives_way_to_an_ended_one(here, store):
    assert "The time is up" in train(here, "--out", "early", "--minutes", 1e-6, status=1).stderr
    run_id, _ = only_run(here / "early")
    assert sdgbench.merge(here / "early", store=store.folder).unfinished == [run_id]
    assert (read_records(store)[run_id].state, store.checkpoint(run_id).exists()) == ("interrupted", True)
    result = sdgbench.merge([here / "out", here / "early"], store=store.folder)
    assert (result.replaced, result.kept, result.unfinished) == ([run_id], [run_id], [])
    assert (read_records(store)[run_id].state, store.checkpoint(run_id).exists()) == ("finished", False)


@pytest.mark.parametrize(
    ("owner", "step"), [(merging, "replacing"), (MlflowClient, "set_terminated")], ids=["files", "status"]
)
def test_a_merge_that_was_killed_counts_for_nothing_and_can_be_repeated(here, store, owner, step):
    def killed_midway():
        setattr(owner, step, lambda *arguments: os.kill(os.getpid(), signal.SIGKILL))
        merging.merge([here / "out"], store)

    run_id, run = only_run(here / "out")
    process = multiprocessing.get_context("fork").Process(target=killed_midway)
    process.start()
    process.join(120)
    assert process.exitcode == -signal.SIGKILL
    assert not any(record.metrics for record in read_records(store).values())
    assert sdgbench.merge(here / "out", store=store.folder).added == [run_id]
    assert stored(store)[run_id][0].points == sorted(run.points)


def other_data(out):
    pins = json.loads((out / "datasets/demo.json").read_text())
    next(iter(pins["domains"].values()))["sets"]["train"][1] = "other"
    (out / "datasets/demo.json").write_text(json.dumps(pins))


def changed_digit(out):
    (file,) = out.glob("runs/*/run.json")
    file.write_text(file.read_text().replace(",3]", ",2]", 1))


def undelivered(out):
    (out / "spool").mkdir()
    (out / "spool/000000000001.Started.json").touch()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (other_data, "has other image content"),
        (changed_digit, "run.json is damaged"),
        (undelivered, "1 result that its MLflow has not taken"),
        (lambda out: shutil.rmtree(out / "datasets"), "is missing. It says which images"),
        (lambda out: [shutil.rmtree(out / name) for name in ("datasets", "inventory")], "lacks the fingerprints"),
        (lambda out: next(out.glob("launches/*")).unlink(), "is missing. Nothing was merged"),
        (lambda out: next(out.rglob("routes.png")).write_text("?"), "routes.png is damaged"),
        (lambda out: next(out.glob("weights/*")).write_text("?"), "delete it to merge the rest"),
        (lambda out: (out / "train.json").write_text('{"format": 9}'), "has store format 9"),
        (shutil.rmtree, "neither a store nor"),
    ],
)
def test_one_bad_source_stops_the_merge_before_it_makes_a_store(here, spoil, message):
    spoil(shutil.copytree(here / "out", here / "bad"))
    assert message in in_process("merge", "out", "bad", "--store", "new", cwd=here, status=2).stderr
    assert not (here / "new").exists()


def test_other_data_than_the_stores_is_refused(here, store):
    shutil.copytree(here / "out/datasets", store.folder / "datasets")
    other_data(store.folder)
    assert "nothing is merged" in in_process("merge", "out", "--store", store.folder, cwd=here, status=2).stderr
    assert (read_records(store), store.layouts()) == ({}, [])


def test_folders_and_stores_are_not_taken_for_each_other(here, store):
    with TrainFolder(here / "out").write_lock():
        assert "in use" in in_process("merge", "out", "--store", store.folder, cwd=here, status=2).stderr
    assert "is a store" in train(here, "--out", store.folder, status=2).stderr
    assert "`sdgbench merge` takes" in in_process("run", "demo", "--store", "out", cwd=here, status=2).stderr
    assert "to merge into" in in_process("merge", store.folder, "--store", store.folder, cwd=here, status=2).stderr


@pytest.mark.slow
def test_a_store_of_format_1_gives_its_table_after_a_merge(store, tmp_path):
    old = shutil.copytree(OLD_STORE, tmp_path / "old")
    assert len(sdgbench.merge(old, store=store.folder).added) == 6
    theirs, ours = (sdgbench.report("kept", store=each).cells for each in (old, store.folder))
    assert theirs["mean"].notna().any()
    pd.testing.assert_frame_equal(ours, theirs)


@pytest.mark.slow
def test_training_in_stretches_without_ray_or_mlflow_gives_the_table_of_a_run(tmp_path, tmp_path_factory, store):
    python = bare_python(tmp_path_factory.mktemp("packages"))
    (tmp_path / "mine.yaml").write_text(SWEEP.replace("scale: smoke", "scale: small\nbatch_size: 8\nevaluations: 3"))
    options = ("mine.yaml", "--seeds", 2, "--set", "steps=12", "--set", "eval_images=200")
    line = ("-m", "sdgbench", "train", *options, "--cpus-per-trial", 1, "--out", "out", "--minutes")
    assert "The time is up. 4 of 4 runs are left" in python(*line, 0.001, cwd=tmp_path, status=1).stderr
    last = python(*line, 60, cwd=tmp_path)
    assert "resumed at step 1:" in last.stderr

    assert "4 added" in in_process("merge", "out", "--store", "merged", cwd=tmp_path, status=0).stdout
    ordinary = in_process("run", *options, *LOCAL, "--store", store.folder, cwd=tmp_path, status=0)
    assert last.stdout == ordinary.stdout
    for rule in ("last", "source-val"):
        ours, theirs = (
            sdgbench.report("mine", store=s, select=rule).cells for s in (tmp_path / "merged", store.folder)
        )
        assert ours["mean"].notna().all()
        assert ours["mean"].nunique() > 1
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    assert content(tmp_path / "merged/weights") == content(store.folder / "weights")
    assert len(content(tmp_path / "merged/weights")) == 6  # two of them averages
    again = in_process("run", *options, *LOCAL, "--store", "merged", cwd=tmp_path, status=0)
    assert "4 stored, 0 to do" in again.stderr
    in_process("status", "--verify", "--store", "merged", cwd=tmp_path, status=0)


@pytest.mark.slow
def test_a_run_passes_whole_through_a_busy_server_that_a_colleague_uses(here, store, empty_store, monkeypatch):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port, served = free_port(), Store(shutil.copytree(empty_store, here / "served"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_LOGGING", "true")
    monkeypatch.delenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", raising=False)
    script = Path(__file__).with_name("difficult_server.py")
    with running(sys.executable, script, port, served.address.private, served.artifacts, cwd=here) as server:
        wait_for(lambda: listens() or server.poll())
        sdgbench.merge(here / "out", store=here / "remote", tracking_uri=f"http://127.0.0.1:{port}")
        sdgbench.merge(here / "remote", store=store.folder)
    run_id, run = only_run(here / "out")
    arrived, artifacts, _ = stored(store)[run_id]
    assert arrived == run.model_copy(update={"points": sorted(run.points)})
    assert artifacts == content(TrainFolder(here / "out").run_artifacts(run_id))
    assert client(served.folder).get_experiment_by_name(f"demo ({Store(here / 'remote').id})")
