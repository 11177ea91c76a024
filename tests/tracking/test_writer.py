import math
import sqlite3
from contextlib import closing
from unittest import mock

import pytest

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.model_selection import Results
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.tracking.files.spool import Spool, SpooledEvent
from sdgbench.orchestrator.tracking.mlflow import internals as mlflow_internals
from sdgbench.orchestrator.tracking.mlflow import reader, recovery, run_listing
from sdgbench.orchestrator.tracking.mlflow.spool_uploader import SpoolUploader
from sdgbench.orchestrator.tracking.mlflow.whole_runs import read_whole_run
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import (
    Diverged,
    Failed,
    Finished,
    Picture,
    Progress,
    Reports,
    Resumed,
    Saved,
    Started,
)
from tests.support import PAIR, client, mlflow_runs, open_writer, record_launch, wait_for

PLAN = make_plan([PAIR], seeds=1, only=["source=photo"])
RUN, OTHER = PLAN.runs


def attempt(store, *events, run=RUN):
    with store.write_lock():
        writer = open_writer(store)
        for event in [Started({"precision": "float32"}), *events]:
            writer.write(SpooledEvent.of(run, event))
        recovery.close_open_runs(store)
    return read_records(store)[run.spec.id]


def test_attempts_share_one_mlflow_run_and_log_each_step_once(store):
    assert attempt(store, Progress(1, 3, {"loss": 3.0})).state == "interrupted"
    failed = attempt(store, Progress(1, 3, {"loss": 3.0}), Progress(2, 3, {"loss": 2.0}), Failed("boom", "trace"))
    assert (failed.state, failed.error, failed.metrics) == ("failed", "boom", {})
    done = attempt(store, Progress(1, 3, {"loss": 3.0}), Progress(2, 3, {"loss": 2.0}), Finished(3, {"loss": 1.0}))
    assert (done.state, done.error, done.spec) == ("finished", None, RUN.spec)
    (stored,) = mlflow_runs(store.folder, "pacs")
    history = client(store.folder).get_metric_history(stored.info.run_id, "loss")
    assert sorted((point.step, point.value) for point in history) == [(1, 3), (2, 2), (3, 1)]


def test_a_score_that_stops_halfway_is_no_result(store):
    attempt(store, Progress(1, 2, {"accuracy_9/photo": 10.0}))
    assert attempt(store, Finished(2, {"accuracy/photo": 50.0})).metrics == {"accuracy/photo": 50}


def test_a_point_that_is_not_a_number_is_not_read_as_zero(store):
    record = attempt(store, Progress(1, 3, {"a": math.nan}), Progress(2, 3, {"a": 0.0}), Finished(3, {"a": 5.0}))
    curve = reader.read_curves(store, [record], {"a"})[record.id]["a"]
    assert curve == pytest.approx({1: math.nan, 2: 0.0, 3: 5.0}, nan_ok=True)


def test_a_selected_step_whose_score_is_not_a_number_fills_no_cell(store):
    keys = [evaluation.key for evaluation in RUN.evaluations]
    early = dict.fromkeys(keys, math.nan) | {"accuracy/source_val": 90.0}
    record = attempt(store, Progress(1, 2, early), Finished(2, dict.fromkeys(early, 50.0)))
    results = Results(PLAN.layouts[0], {record.id: record}, store)
    for rule, state in {"last": "measured", "oracle": "measured", "source-val": "diverged"}.items():
        cells = [cell for row in Table(results, rule).rows.values() for cell in row.values()]
        assert {cell.state for cell in cells} == {state, "missing"}


def test_a_finished_run_only_gains_scores(store):
    attempt(store, Finished(2, {"a": 1.0}))
    for ending in ([], [Failed("boom", "")], [Diverged(1)]):
        assert attempt(store, Progress(1, 2, {"b": 9.0}), *ending).metrics == {"a": 1}
    assert attempt(store, Finished(2, {"a": 5.0, "b": 2.0})).metrics == {"a": 1, "b": 2}


def test_an_open_run_is_running_only_while_its_launch_lives(store):
    with store.write_lock():
        (driver := store.join()).claim(RUN.spec.id)
        open_writer(store).write(SpooledEvent.of(RUN, Started({})))
        assert recovery.recover(store)[RUN.spec.id].state == "running"
    assert mlflow_runs(store.folder, "pacs")[0].info.status == "RUNNING"
    driver._held.close()  # as kill -9 leaves it
    assert read_records(store)[RUN.spec.id].state == "interrupted"
    with store.write_lock():
        open_writer(store)
    assert mlflow_runs(store.folder, "pacs")[0].info.status == "KILLED"


@pytest.mark.slow
def test_events_wait_while_the_database_is_locked(store):
    with store.write_lock(), closing(sqlite3.connect(store.database)) as other:
        uploader = SpoolUploader(store, open_writer(store))
        other.execute("BEGIN IMMEDIATE")
        for event in (Started({}), Progress(1, 2, {"a": 0.5}), Finished(2, {"a": 1.0})):
            uploader.add(SpooledEvent.of(RUN, event))
        assert "locked" in wait_for(lambda: uploader.trouble)
        other.rollback()
        assert uploader.close(60) == 0
    assert read_records(store)[RUN.spec.id].metrics == {"a": 1}


def test_a_run_deleted_while_it_trains_holds_up_no_other(store):
    with store.write_lock():
        writer = open_writer(store)
        writer.write(SpooledEvent.of(RUN, Started({})))
        client(store.folder).delete_run(read_records(store)[RUN.spec.id].mlflow_id)
        for run, event in [(RUN, Progress(1, 2, {"a": 1.0})), (RUN, Finished(2, {})), (OTHER, Finished(2, {}))]:
            writer.write(SpooledEvent.of(run, event))
    assert {key: record.state for key, record in read_records(store).items()} == {OTHER.spec.id: "finished"}


def test_a_run_stored_twice_is_an_error(store):
    attempt(store, Finished(1, {}))
    (stored,) = mlflow_runs(store.folder, "pacs")
    client(store.folder).create_run(stored.info.experiment_id, tags=stored.data.tags)
    with pytest.raises(InputError, match="stored twice"):
        read_records(store)


def test_reading_follows_pages_and_skips_other_peoples_runs(store, monkeypatch):
    record_launch(store, PLAN, lambda run: 50)
    client(store.folder).create_run("0")
    monkeypatch.setattr(run_listing, "_PAGE", 1)
    assert read_records(store).keys() == {RUN.spec.id, OTHER.spec.id}


def test_a_deleted_experiment_is_explained(store):
    attempt(store, Finished(1, {}))
    client(store.folder).delete_experiment(mlflow_runs(store.folder, "pacs")[0].info.experiment_id)
    with pytest.raises(InputError, match="mlflow experiments restore"):
        attempt(store)


def test_a_further_evaluation_leaves_its_precision_and_its_errors_on_the_run(store):
    attempt(store, Finished(2, {"a": 1.0}))
    record = attempt(store, Started({"precision": "bf16"}), Failed("boom", ""))
    assert (record.state, record.error) == ("finished", "a further evaluation failed: boom")
    assert record.precisions == ["bf16", "float32"]
    assert attempt(store, Finished(2, {"b": 1.0})).error is None


def test_a_metric_that_mlflow_refuses_fails_its_run_and_no_other(store):
    record = attempt(store, Progress(1, 2, {"acc@1": 1.0}), Finished(2, {"a": 1.0}))
    assert (record.state, "acc@1" in record.error) == ("failed", True)
    assert attempt(store, Finished(2, {"a": 1.0}), run=OTHER).state == "finished"


def test_a_run_resumed_on_other_hardware_carries_both_precisions(store):
    assert attempt(store, Resumed(5, ["bf16", "float32"]), Finished(9, {})).precisions == ["bf16", "float32"]


def test_the_spool_gives_a_later_process_the_same_events_in_order(store):
    events = [Started({"é": "ü"}), Picture("a.png", b"\x89\xff"), Saved(3), Diverged(3), Finished(4, {"a": 0.1 + 0.2})]
    entries = [SpooledEvent.of(RUN, event) for event in events * 3]
    for entry in entries:
        Spool(store.spool).add(entry)
    spool, found = Spool(store.spool), []
    while spool:
        found.append((spool.first().spec.id, spool.first().event))
        spool.remove_first()
    assert found == [(RUN.spec.id, entry.event) for entry in entries]


def test_results_that_waited_are_delivered_once_by_the_next_launch(store, command):
    attempt(store, Progress(1, 2, {"a": 0.5}))
    for event in (Progress(1, 2, {"a": 0.5}), Finished(2, {"a": 1.0}), Finished(2, {"a": 1.0})):
        Spool(store.spool).add(SpooledEvent.of(RUN, event))
    assert "3 results are not in MLflow yet" in command("status", "--store", store.folder).stderr
    with store.write_lock():
        (record,) = recovery.recover(store).values()
    assert record.metrics == {"a": 1}
    assert sorted(point.step for point in client(store.folder).get_metric_history(record.mlflow_id, "a")) == [1, 2]
    assert not list(store.spool.iterdir())


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_reports_that_are_delivered_together_give_the_curves_that_were_told(store, monkeypatch, is_cut_short):
    def told(step):
        return {"a": 1 / step, "b": math.nan if step == 7 else -step}

    spool = Spool(store.spool)
    for step in range(1, 40, 3):
        for run in (RUN, OTHER):
            spool.add(SpooledEvent.of(run, Progress(step, 40, told(step))))
            spool.add(SpooledEvent.of(run, Reports([Progress(each, 40, told(each)) for each in (step + 1, step + 2)])))
    spool.add(SpooledEvent.of(RUN, Finished(40, told(40))))
    with store.write_lock():
        if is_cut_short:  # between the curves' last points and their earlier ones
            with monkeypatch.context() as patch:
                patch.setattr(mlflow_internals, "add_earlier_points", mock.Mock(side_effect=KeyboardInterrupt))
                with pytest.raises(KeyboardInterrupt):
                    recovery.recover(store)
        records = recovery.recover(store)
    mlflow = client(store.folder)
    for run, last in ((RUN, 40), (OTHER, 39)):
        mlflow_id = records[run.spec.id].mlflow_id
        assert mlflow.get_run(mlflow_id).data.metrics == told(last)
        for key in "ab":
            curve = sorted(mlflow.get_metric_history(mlflow_id, key), key=lambda point: point.step)
            assert [point.step for point in curve] == list(range(1, last + 1))
            assert [p.value for p in curve] == pytest.approx([told(p.step)[key] for p in curve], 0, 0, nan_ok=True)
    assert not list(store.spool.iterdir())


def test_a_bucket_that_lets_nobody_delete_can_still_take_runs(store, monkeypatch):
    class ForbiddenError(Exception):
        """As Google's client has, which is neither MLflow's error nor an OSError."""

    denied = mock.Mock(side_effect=ForbiddenError)
    monkeypatch.setattr("mlflow.store.artifact.local_artifact_repo.LocalArtifactRepository.delete_artifacts", denied)
    with store.write_lock():
        open_writer(store).check("pacs")
    denied.assert_called_once()


def test_reading_the_file_directly_gives_what_mlflows_client_gives(store):
    failed, deleted, *_ = make_plan([PAIR], seeds=1, only=["source=sketch"]).runs
    attempt(store, Progress(1, 2, {"early": 1.0}), Finished(2, {"a": 0.1 + 0.2, "nan": math.nan, "inf": math.inf}))
    attempt(store, Progress(1, 2, {"a": 1.0}), run=OTHER)
    attempt(store, Failed("boom", ""), run=failed)
    mlflow = client(store.folder)
    mlflow.delete_run(attempt(store, Diverged(1), run=deleted).mlflow_id)
    mlflow.create_run(mlflow.create_experiment("a colleague's"), tags={"sdgbench.id": "theirs"})

    def plain(runs):
        return [repr(run._replace(tags=sorted(run.tags.items()), latest=sorted(run.latest))) for run in runs]

    direct = mlflow_internals.read_directly(store.database, "sdgbench.")
    assert [run.status for run in direct] == ["FINISHED", "KILLED", "FAILED"]
    assert plain(direct) == plain(run_listing.all_runs(store))


def test_a_whole_run_is_read_from_the_database_as_mlflows_client_gives_it(store):
    values = [3.0, math.nan, math.inf, -1.5]
    reports = [Progress(step, 5, {"loss": value, "rate": 0.5}) for step, value in enumerate(values, start=1)]
    record = attempt(store, *reports, Finished(5, {"loss": 1.0}))
    direct = mlflow_internals.whole_run_directly(store.database, record.mlflow_id)
    theirs = read_whole_run(client(store.folder), record.mlflow_id)
    assert direct.model_dump(exclude={"points"}) == theirs.model_dump(exclude={"points"})
    assert sorted(map(repr, direct.points)) == sorted(map(repr, theirs.points))
    assert len(direct.points) == 9
