"""What each kind of damaged file affects, and what cures it. `test_any_damage.py` goes through a whole store."""

import io
import json
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import torch
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST
from PIL import Image

import sdgbench
from sdgbench.orchestrator.execution.executor import job_events
from sdgbench.orchestrator.execution.local import LocalRunFiles
from sdgbench.orchestrator.launch.pending import missing_jobs
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.support import checksums
from sdgbench.orchestrator.tracking.files.spool import Spool, SpooledEvent
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain
from sdgbench.orchestrator.tracking.files.verification import verify
from sdgbench.orchestrator.tracking.mlflow import recovery
from sdgbench.orchestrator.tracking.mlflow.spool_uploader import SpoolUploader
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Finished, Picture, Progress, Started
from sdgbench.orchestrator.training.job import Job, WorkerConfig
from sdgbench.orchestrator.training.trainer import serialised
from tests.stores import STORES
from tests.support import LOCAL, open_writer, record_launch
from tests.tracking import damage
from tests.tracking.damage import DAMAGES, contents

DEMO = {"name": "one", "benchmark": "demo", "method": "erm", "scale": "smoke", "seeds": 1}
PACS = {"name": "two", "benchmark": "pacs", "method": "erm", "source": "photo", "seeds": 1}
RUN, OTHER = make_plan([DEMO], seeds=2).runs
WEIGHTS = checksums.added_to_safetensors(serialised(torch.nn.Linear(99, 99)))


@pytest.fixture(scope="module")
def launched(empty_store, tmp_path_factory):
    store = Store(shutil.copytree(empty_store, tmp_path_factory.mktemp("launched") / "store"))
    for sweep, score in [(DEMO, 61.25), (PACS, 70)]:
        record_launch(store, make_plan([sweep]), lambda run, score=score: score)
    store.pin_data("pacs", {"photo": PinnedDomain({}, [])})
    store.weights(RUN.spec.id).parent.mkdir()
    for name in (RUN.spec.id, f"{RUN.spec.id}.ema"):
        store.weights(name).write_bytes(WEIGHTS)
    recovery.close_open_runs(store)
    return store.folder


@pytest.fixture
def full(launched, tmp_path):
    """The default store of the `command` fixture."""
    return Store(shutil.copytree(launched, tmp_path / "sdgbench-store"))


def harm(how, path):
    how(path, random.Random(0))
    return str(path)


def shown(store, *sweeps):
    return sdgbench.report(list(sweeps), store=store.folder)


@pytest.mark.parametrize("how", [damage.remove, damage.empty, damage.truncate])
def test_without_its_database_a_store_is_refused_and_keeps_its_weights(full, command, how):
    file = harm(how, full.database)
    before = contents(full.folder)
    for line in [("run", "demo", *LOCAL), ("plan", "demo"), ("report",), ("status",), ("ui",)]:
        done = command(*line)
        assert (done.returncode, f"error: {file} is " in done.stderr) == (2, True), done.stderr
    assert contents(full.folder) == before


def test_a_store_that_was_killed_before_its_first_launch_needs_no_database(store):
    store.database.write_bytes(b"")
    record_launch(store, make_plan([DEMO]), lambda run: 50)
    assert len(read_records(store)) == 1


def test_an_emptied_database_elsewhere_is_refused_too(tmp_path):
    store = Store(tmp_path / "store", f"sqlite:///{tmp_path}/runs.db")
    with store.write_lock():
        store.weights(RUN.spec.id).parent.mkdir()
        store.weights(RUN.spec.id).write_bytes(WEIGHTS)
        shutil.copy(STORES / "format-1" / "store/mlflow.db", tmp_path / "runs.db")
        with pytest.raises(sdgbench.InputError, match=r"has no runs of .* which holds their weights"):
            recovery.recover(store)


def test_a_score_with_a_changed_digit_is_not_reported(full):
    with closing(sqlite3.connect(full.database)) as database, database:
        database.execute("UPDATE latest_metrics SET value = 67.25 WHERE value = 61.25")
    with pytest.raises(sdgbench.InputError, match=r"mlflow\.db is damaged \(the two copies of accuracy"):
        shown(full, "one")
    assert "70.0" in shown(full, "two").text
    assert [each.path for each in verify(full.folder).damaged] == [full.database]


@pytest.mark.parametrize("how", DAMAGES)
def test_a_damaged_launch_affects_its_own_table_until_that_is_launched_again(full, how):
    # An earlier launch of the same sweep must not stand in for it.
    plan = make_plan([DEMO], overrides=["lr=0.5"])
    record_launch(full, plan, lambda run: 12)
    file = harm(how, full.folder / "launches" / f"{plan.layouts[0].variant}.json")
    assert "70.0" in shown(full, "two").text
    with pytest.raises(sdgbench.InputError, match="repeat that table's `run` command") as refusal:
        shown(full, "one")
    assert file in str(refusal.value)
    full.save_layouts(make_plan([PACS]).layouts)
    full.save_layouts(plan.layouts)
    assert "12.0" in sdgbench.report("one", store=full.folder, overrides=["lr=0.5"]).text


def test_a_report_of_everything_leaves_out_what_is_damaged(full, monkeypatch):
    monkeypatch.setattr("sdgbench.orchestrator.report.variants.shipped_tables", list)
    file = harm(damage.remove, full.folder / "datasets/pacs.json")
    made = shown(full)
    assert (list(made.tables), made.messages[0].startswith(f"Left out two: {file} is missing.")) == (["one"], True)
    # The advice works.
    Path(made.messages[0].partition(" delete ")[2].partition(", and")[0]).unlink()
    assert list(shown(full).tables) == ["one", "two"]


def test_weights_are_checked_by_the_plan_and_again_by_the_worker(full, capsys):
    plan, file = make_plan([DEMO], overrides=["eval_images=9"]), full.weights(RUN.spec.id)
    assert [job.from_weights for job in missing_jobs(plan, read_records(full), full)] == [True]
    harm(damage.zero_a_block, file)
    assert [job.from_weights for job in missing_jobs(plan, read_records(full), full)] == [False]
    assert f"{file} is damaged" in capsys.readouterr().err
    files = LocalRunFiles({("weights", RUN.spec.id): file})
    with pytest.raises(sdgbench.InputError, match=f"{file.name} in the store is damaged"):
        list(job_events(Job(RUN, from_weights=True), WorkerConfig(None, None), files))


def test_verify_names_each_file_with_what_to_do_and_changes_nothing(full, command):
    assert command("status", "--verify").stdout == "Checked 9 files: 0 damaged or missing.\n"
    (new_kind := full.folder / "later/new.json").parent.mkdir()
    new_kind.write_text('{"cut": ')
    advice = {
        harm(damage.remove, full.weights(RUN.spec.id)): f"--rerun {RUN.spec.id}",
        harm(damage.zero_a_block, full.weights(f"{RUN.spec.id}.ema")): f"--rerun {RUN.spec.id}",
        harm(damage.empty, full.folder / "datasets/pacs.json"): "cannot be run or reported",
        harm(damage.truncate, next(full.artifacts.rglob("spec.json"))): "no table or figure is affected",
        harm(damage.zero_a_block, full.database): "Put back a copy",
        str(new_kind): "Put back a copy",
    }
    before, done = contents(full.folder), command("status", "--verify", "--json")
    found = {each["file"]: each["advice"] for each in json.loads(done.stdout)["damaged"]}
    assert (done.returncode, found.keys()) == (1, advice.keys())
    assert all(words in found[file] for file, words in advice.items())
    assert contents(full.folder) == before
    assert f"{full.weights(RUN.spec.id)} is missing.\n  It holds weights" in command("status", "--verify").stdout
    assert f"{full.weights(RUN.spec.id)} is damaged" not in command("prune", "--yes").stderr
    assert "weights" not in command("status", "--verify").stdout


def test_a_store_of_format_1_is_whole(tmp_path):
    old = shutil.copytree(STORES / "format-1" / "store", tmp_path / "old")
    shutil.copytree(STORES / "format-1" / "interrupted", old, dirs_exist_ok=True)
    found = verify(old)
    assert (found.files, found.damaged) == (len(contents(old)), [])


def test_a_damaged_picture_of_a_stage_is_named_and_not_drawn(store):
    sweep = {"benchmark": "digits", "method": "pden", "figure": "generated", "seeds": 1, "scale": "smoke"}
    plan, png = make_plan([sweep]), io.BytesIO()
    Image.effect_noise((40, 40), 50).save(png, "PNG")
    paths = list(plan.layouts[0].figure.shown[0].artifacts.values())
    record_launch(store, plan, lambda run: [*(Picture(path, png.getvalue()) for path in paths), Finished(1, {})])
    file = harm(damage.remove, next(store.artifacts.rglob(Path(paths[0]).name)))
    (found,) = verify(store.folder).damaged
    assert (str(found.path), f"--rerun {plan.runs[0].spec.id}" in found.advice) == (file, True)


def told(run):
    return [SpooledEvent.of(run, e) for e in (Started({}), Progress(1, 2, {"a": 0.5}), Finished(2, {"a": 1.0}))]


def states(store):
    return {key: record.state for key, record in read_records(store).items()}


@pytest.mark.parametrize("how", [damage.remove, damage.zero_a_block])
def test_a_run_that_lost_a_waiting_result_is_not_finished_and_holds_up_no_other(store, how, capsys):
    for entry in told(RUN) + told(OTHER):
        Spool(store.spool).add(entry)
    file = harm(how, next(store.spool.glob("*02-*.Progress.json")))
    store.checkpoint(RUN.spec.id).parent.mkdir()
    store.checkpoint(RUN.spec.id).write_text("past the lost step")
    with store.write_lock():
        recovery.recover(store)
    assert states(store) == {RUN.spec.id: "interrupted", OTHER.spec.id: "finished"}
    assert f"{RUN.spec.id} has to be trained again: {file}" in capsys.readouterr().err
    kept = {path.name for path in store.folder.glob("set-aside/*/*/*")}
    assert kept >= {f"000000000003-{RUN.spec.id}.Finished.json", f"{RUN.spec.id}.pt"}
    assert (len(Spool(store.spool)), store.checkpoint(RUN.spec.id).exists()) == (0, False)


def test_what_mlflow_refuses_for_good_holds_up_no_other_run(store, monkeypatch, capsys):
    create_run = MlflowClient.create_run

    def refuse(*arguments):
        raise MlflowException("value too long", BAD_REQUEST)

    def refusing_one(client, experiment, time, tags, name):
        return (refuse if tags["sdgbench.id"] == RUN.spec.id else create_run)(client, experiment, time, tags, name)

    monkeypatch.setattr(MlflowClient, "create_run", refusing_one)
    with store.write_lock():
        uploader = SpoolUploader(store, open_writer(store))
        for run in (RUN, OTHER):
            for entry in told(run):
                uploader.add(entry)
        assert uploader.close(20) == 0
        assert (states(store), len(Spool(store.spool))) == ({OTHER.spec.id: "finished"}, 3)
        assert "for the next `run`: cannot use" in capsys.readouterr().err

        # They stay where they are if nothing at all can be written.
        with monkeypatch.context() as patch:
            patch.setattr(MlflowClient, "set_experiment_tag", refuse)
            with pytest.raises(sdgbench.InputError, match="value too long"):
                recovery.recover(store)
        assert len(Spool(store.spool)) == 3
        assert recovery.recover(store).keys() == {OTHER.spec.id}
    assert len(list(store.folder.glob("set-aside/*/spool/*"))) == 3
