"""The predictions that runs keep, and `load_predictions`."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import sdgbench
from sdgbench.orchestrator.benchmarks.demo import Demo
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.images import ImageArray
from sdgbench.orchestrator.evaluation.accuracy import Predictions
from sdgbench.orchestrator.evaluation.prediction_files import decode, encode
from sdgbench.orchestrator.evaluation.scores import ScoreKey
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import ADAPTERS, AVERAGES
from sdgbench.orchestrator.support import checksums
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.verification import verify
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Saved
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests.support import client, mlflow_runs

DEMO = {"name": "kept", "benchmark": "demo", "method": "erm", "steps": 12, "batch_size": 8, "image_size": 8}
DEMO |= {"eval_images": 33, "seeds": 1, "keep_weights": True, "evaluations": 6, "lr": 0.2}
SWAD = {"name": "swad", "segments": 3, "start_patience": 2, "validation_images": 16, "statistics_batches": 2}
ROWS = {"plain": {}} | {name: {"scoring.average": SWAD if name == "swad" else name} for name in AVERAGES.classes}
ROWS |= {
    name: {"scoring.adapt": {"name": name} | ({} if name == "edge-maps" else {"batch_size": 16})}
    for name in ADAPTERS.classes
}
ROWS |= {"both": ROWS["ema"] | ROWS["tent"], "shuffles": {"method": "mtl", "source": "plain+faded"}}
SWEEP = DEMO | {"rows": {name: row for name, row in ROWS.items() if name != "shuffles"}}
HERE = {"executor": "local", "cpus_per_trial": 1}


@pytest.fixture(scope="module")
def trained(empty_store, tmp_path_factory):
    folder = shutil.copytree(empty_store, tmp_path_factory.mktemp("predictions") / "store")
    sdgbench.run(SWEEP, store=folder, **HERE)
    return folder


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def accuracies(frame):
    return (100 * (frame["label"] == frame["predicted"])).groupby([frame["row"], frame["target"]], observed=True).mean()


def assert_they_give_the_table(frame, cells):
    cells = cells[cells["column"] != "Avg"].dropna(subset="mean")
    expected = {(cell.row, cell.column.lower()): cell.mean for cell in cells.itertuples()}
    assert accuracies(frame).to_dict() == pytest.approx(expected)


def forget_predictions(folder):
    """As in a store that was written before runs kept them."""
    for run in mlflow_runs(folder, "demo"):
        for tag in [tag for tag in run.data.tags if tag.startswith("sdgbench.predictions.")]:
            client(folder).delete_tag(run.info.run_id, tag)
    for each in list(folder.glob("artifacts/*/*/artifacts/predictions")):
        shutil.rmtree(each)


def test_their_accuracy_is_the_stored_score_for_every_readout(trained):
    frame = sdgbench.load_predictions(SWEEP, store=trained)
    assert set(frame["row"]) == set(SWEEP["rows"])
    assert_they_give_the_table(frame, sdgbench.report(SWEEP, store=trained).cells)
    (record,) = read_records(Store(trained)).values()
    for (readout, target), own in sdgbench.load_predictions(store=trained).groupby(
        ["readout", "target"], observed=True
    ):
        score, error = (str(ScoreKey(name, target, (), 33, readout)) for name in ("accuracy", "calibration-error"))
        assert 100 * own["correct"].mean() == pytest.approx(record.metrics[score])
        assert 100 * abs(own["correct"].mean() - own["confidence"].mean()) <= record.metrics[error] + 0.01


def test_they_are_in_the_order_of_the_images_though_an_adapter_shuffles(trained, cache):
    labels = Demo().read(None, "noisy").sets["test"].sample(33).labels.tolist()
    frame = sdgbench.load_predictions(SWEEP, store=trained).query("target == 'noisy'")
    for _, own in frame.groupby("row", observed=True):
        assert own["label"].astype(int).tolist() == labels
    (run,) = make_plan(DEMO | {"steps": 2, "evaluations": 1} | ROWS["shuffles"]).runs
    *_, last = train(run, WorkerConfig(None, Cache(cache)))
    assert decode(last.predictions["predictions_33/noisy"]).rows["label"].tolist() == labels


def test_a_rule_gets_those_of_its_own_step_or_none(trained):
    sweep = DEMO | {"rows": {"plain": {}}}
    frame = sdgbench.load_predictions(sweep, store=trained, select="source-val")
    assert frame["step"].max() < DEMO["steps"]
    assert_they_give_the_table(frame, sdgbench.report(sweep, store=trained, select="source-val").cells)
    with pytest.warns(UserWarning, match="not stored for the selected step"):
        frame = sdgbench.load_predictions(SWEEP, store=trained, select="oracle-per-target")
    cells = sdgbench.report(SWEEP, store=trained, select="oracle-per-target").cells.set_index(["row", "column"])
    for (row, target), accuracy in accuracies(frame).items():
        assert accuracy == pytest.approx(cells.loc[(row, target.capitalize()), "mean"])


def test_a_stage_keeps_its_own_through_a_checkpoint(cache, tmp_path):
    rows = {"first": {"stage": 1}, "last": {}}
    (run,) = make_plan(DEMO | {"method": "pden", "scale": "smoke", "image_size": 16, "steps": 2, "rows": rows}).runs
    worker = WorkerConfig(None, Cache(cache))
    *_, whole = train(run, worker)
    events = train(run, replace(worker, checkpoint_seconds=0), checkpoint_file=tmp_path / "saved.pt")
    next(event for event in events if event == Saved(whole.step - 1))
    *_, resumed = train(run, worker, checkpoint_file=tmp_path / "saved.pt")
    assert resumed.predictions == whole.predictions
    file = decode(whole.predictions["stage_1/predictions_33/noisy"])
    assert file.step < whole.step
    accuracy = 100 * (file.rows["label"] == file.rows["predicted"]).mean()
    assert accuracy == pytest.approx(whole.metrics["stage_1/accuracy_33/noisy"])


def does_nothing(sweep, store, capsys):
    capsys.readouterr()
    assert not sdgbench.run(sweep, store=store, **HERE).unfinished
    said = capsys.readouterr().err
    return "1 stored, 0 to do" in said and "will only get predictions" not in said


def test_an_older_run_gets_them_from_its_weights_and_nothing_else_changes(trained, copy, capsys):
    forget_predictions(copy)
    with pytest.raises(sdgbench.InputError, match="For 1 run, predictions are not stored"):
        sdgbench.load_predictions(SWEEP, store=copy)
    sdgbench.run(SWEEP, store=copy, **HERE)
    assert "1 stored, 0 to do.\n1 finished run will only get predictions" in capsys.readouterr().err
    assert sdgbench.load_predictions(store=copy).equals(sdgbench.load_predictions(store=trained))
    (before,), (after,) = (read_records(Store(folder)).values() for folder in (trained, copy))
    assert after.metrics == before.metrics
    assert after.tags.items() <= before.tags.items()
    assert does_nothing(SWEEP, copy, capsys)


def test_a_run_without_weights_is_not_trained_for_them(copy, capsys):
    forget_predictions(copy)
    shutil.rmtree(copy / "weights")
    assert does_nothing(SWEEP, copy, capsys)


def test_those_that_give_another_score_are_not_kept(copy, capsys):
    forget_predictions(copy)
    (run,) = mlflow_runs(copy, "demo")
    client(copy).log_metric(run.info.run_id, "accuracy_33/noisy", 99.0, step=DEMO["steps"])
    sweep = DEMO | {"rows": {"plain": {}}}
    sdgbench.run(sweep, store=copy, **HERE)
    assert does_nothing(sweep, copy, capsys)
    with pytest.warns(UserWarning, match="gave another score"):
        assert set(sdgbench.load_predictions(sweep, store=copy)["target"]) == {"colour", "faded", "shadow"}


def test_damage_is_named_and_mended(copy):
    cut, gone = sorted(file for file in copy.rglob("predictions-33-*.parquet") if "step" not in file.name)[:2]
    cut.write_bytes(cut.read_bytes()[:-20])
    gone.unlink()
    assert {each.path for each in verify(copy).damaged} == {cut, gone}
    with pytest.raises(sdgbench.InputError, match=cut.name):
        sdgbench.load_predictions(store=copy)
    sdgbench.run(SWEEP, store=copy, **HERE)
    assert not verify(copy).damaged


def test_a_merge_carries_them_also_to_a_run_that_is_there(trained, copy, store):
    forget_predictions(copy)
    for folder in (store.folder, copy):
        sdgbench.merge(trained, store=folder)
        assert sdgbench.load_predictions(store=folder).equals(sdgbench.load_predictions(store=trained))


def test_they_may_be_left_behind_and_brought_later(trained, copy):
    shutil.rmtree(next(copy.glob("artifacts/*/*/artifacts/predictions")))
    assert not verify(copy).damaged
    with pytest.raises(sdgbench.InputError, match="predictions are not stored"):
        sdgbench.load_predictions(store=copy)
    assert sdgbench.merge(trained, store=copy).extended
    assert sdgbench.load_predictions(store=copy).equals(sdgbench.load_predictions(store=trained))


def test_only_takes_a_part_and_bad_input_is_named(trained):
    assert set(sdgbench.load_predictions("kept", store=trained, only=["row=tent,ema", "lr=2e-1"])["row"]) == {
        "tent",
        "ema",
    }
    assert "tent" not in set(sdgbench.load_predictions("kept", store=trained, only="row!=tent")["row"])
    assert set(sdgbench.load_predictions("kept", store=trained, only="target=Noisy")["target"]) == {"noisy"}
    both = [SWEEP, DEMO | {"name": "other", "rows": {"plain": {}}}]
    assert set(sdgbench.load_predictions(both, store=trained, only="row=tent")["sweep"]) == {"kept"}
    (run_id,) = read_records(Store(trained))
    assert set(sdgbench.load_predictions(runs=run_id[:6], store=trained)["run"]) == {run_id}
    with pytest.raises(sdgbench.InputError, match="Did you mean 'tent'"):
        sdgbench.load_predictions("kept", store=trained, only={"row": "tant"})
    with pytest.raises(sdgbench.InputError, match="unknown run '12'"):
        sdgbench.load_predictions(runs="12", store=trained)


def test_only_names_the_lines_of_a_grid_and_rows_without_results(trained):
    sweep = DEMO | {"rows": {"plain": {}, "new": {"method": "mixup"}}, "grid": {"lr": [0.2, 0.3]}}
    del sweep["lr"]
    for only in ("row=plain", "row=plain, lr=0.2", "row!=new"):
        assert set(sdgbench.load_predictions(sweep, store=trained, only=only)["row"]) == {"plain, lr=0.2"}
    with pytest.raises(sdgbench.InputError, match="no run that you asked for has results"):
        sdgbench.load_predictions(sweep, store=trained, only="row=new")


def test_a_file_of_cifar_c_is_small_and_any_changed_byte_is_noticed():
    random, count = np.random.default_rng(0), 10_000
    images = ImageArray(labels := random.integers(10, size=count), np.zeros((count, 1, 1, 3), np.uint8))

    def guesses():
        predicted = np.where(random.random(count) < 0.7, labels, random.integers(10, size=count))
        return Predictions(labels, predicted, random.beta(3, 0.5, count))

    content = encode(1, Demo.classes, {f"fog/{number}": (images, guesses()) for number in range(95)})
    assert len(content) < 2_500_000
    assert checksums.problem_in(content, ".parquet") is None
    for place in [*random.integers(len(content), size=10), *range(len(content) - 120, len(content), 3)]:
        assert checksums.problem_in(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :], ".parquet")
