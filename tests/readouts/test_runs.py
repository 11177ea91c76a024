"""Averages and adapters on real runs: planning, training, resuming, the store and the table."""

import copy
import hashlib
import json
import math
from dataclasses import replace

import pytest
import safetensors.torch
import torch

import sdgbench
from sdgbench.orchestrator.benchmarks.demo import Demo
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.catalog import ADAPTERS, AVERAGES, METHODS
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Finished, Restarted, Resumed, Saved
from sdgbench.orchestrator.training.inputs import close_datasets
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import evaluate, train
from sdgbench.orchestrator.training.trainer import Trainer
from tests import miniature
from tests.support import in_process
from tests.test_docs import plugin_example

DEMO = {"benchmark": "demo", "method": "erm", "steps": 6, "batch_size": 8, "image_size": 8, "eval_images": 33}
DEMO |= {"seeds": 1, "keep_weights": True}
SWAD = {"name": "swad", "segments": 3, "start_patience": 2, "validation_images": 16, "statistics_batches": 2}
AVERAGED = {name: {"scoring.average": SWAD if name == "swad" else name} for name in AVERAGES.classes}
ADAPTED = {
    name: {"scoring.adapt": {"name": name} | ({} if name == "edge-maps" else {"batch_size": 16})}
    for name in ADAPTERS.classes
}
EVERY = {"plain": {}, **AVERAGED, **ADAPTED, "both": AVERAGED["swad"] | ADAPTED["tent"]}
MEAN = "accuracy_33/target_mean"


def planned(rows, **settings):
    (run,) = make_plan(DEMO | {"evaluations": 1, "rows": rows} | settings).runs
    return run


def scores(event):
    return {key: value for key, value in event.metrics.items() if not key.startswith("speed/")}


def stopped_after(step, run, worker, file):
    next(e for e in train(run, replace(worker, checkpoint_seconds=0), checkpoint_file=file) if e == Saved(step))
    return file


@pytest.fixture(scope="module")
def worker(cache):
    return WorkerConfig(None, Cache(cache))


@pytest.fixture(scope="module")
def every(worker):
    run = planned(EVERY, method="dsu")
    return run, list(train(run, worker))[-1]


def test_readouts_share_one_training_and_leave_it_as_it_is(every, worker):
    run, last = every
    alone = list(train(plain := planned({"plain": {}}, method="dsu"), worker))[-1]
    assert run.spec == plain.spec
    assert last.weights == alone.weights
    assert scores(alone).items() < scores(last).items()
    assert len([key for key in last.metrics if key.endswith(MEAN)]) == len(EVERY)
    assert len({last.weights, *last.averages.values()}) == 1 + len(AVERAGED)


def test_averages_resume_exactly(every, worker, tmp_path):
    run, whole = every
    _, resumed, *_, last = train(run, worker, checkpoint_file=stopped_after(3, run, worker, tmp_path / "saved.pt"))
    assert isinstance(resumed, Resumed)
    assert (last.averages, scores(last)) == (whole.averages, scores(whole))


@pytest.mark.parametrize(("row", "outcome"), [(AVERAGED["ema"], Restarted), (ADAPTED["t3a"], Resumed)])
def test_a_checkpoint_serves_a_new_adapter_but_no_new_average(worker, tmp_path, row, outcome):
    file = stopped_after(1, planned({"plain": {}}), worker, tmp_path / "saved.pt")
    events = train(planned({"new": row}), worker, checkpoint_file=file)
    assert isinstance([next(events), next(events)][1], outcome)


def test_stored_weights_give_the_same_scores_in_any_order_of_targets(every, worker):
    run, last = every
    *_, again = evaluate(replace(run, evaluations=run.evaluations[::-1]), worker, last.weights, last.averages)
    assert scores(again) == {key: value for key, value in last.metrics.items() if key in again.metrics}
    assert {each.key for each in run.evaluations} <= again.metrics.keys()


def test_an_adapted_score_does_not_depend_on_the_order_of_the_images(every, worker, monkeypatch):
    run, last = every
    run = replace(run, evaluations=[each for each in run.evaluations if each.adapter and each.domain == "colour"])
    in_order = Demo.test_sets

    def by_class(*arguments):
        images = in_order(*arguments)["test"]
        return {"test": images.subset(images.labels.argsort())}

    monkeypatch.setattr(Demo, "test_sets", by_class)
    # Another worker, since a worker keeps the sets that it has read.
    *_, again = evaluate(run, replace(worker, compile="off"), last.weights, last.averages)
    close_datasets()
    assert scores(again).items() < scores(last).items()
    assert len(again.metrics) >= len(ADAPTED)


class Teacher(ERM):
    """Its teacher stays at the second step."""

    name = "teacher"
    network_to_score = "teacher"

    def __init__(self, setup):
        super().__init__(setup)
        self.teacher = copy.deepcopy(self.model).eval().requires_grad_(False)

    def begin_step(self, step, source):
        assert not self.teacher.training
        if step == 2:
            self.teacher.load_state_dict(self.model.state_dict())


def test_a_method_may_name_its_teacher_as_the_network_to_score_and_store(worker, monkeypatch):
    monkeypatch.setitem(METHODS.classes, "teacher", Teacher)
    short = list(train(planned({"a": {}}, steps=2, schedule="constant"), worker))[-1]
    run = planned({"a": {}}, method="teacher", steps=4, schedule="constant", evaluations=2)
    *_, last = train(run, worker)
    assert (last.weights, last.metrics[MEAN]) == (short.weights, short.metrics[MEAN])
    assert list(evaluate(run, worker, last.weights))[-1].metrics[MEAN] == short.metrics[MEAN]
    monkeypatch.setattr(Teacher, "network_to_score", "master")
    with pytest.raises(InputError, match=r"must set `self\.master`"):
        list(train(run, worker))


class Keeping(ERM):
    """Its hook keeps an activation, as plugins' often do, which a deep copy of the model would refuse."""

    name = "keeping"

    def __init__(self, setup):
        super().__init__(setup)
        self.model.classifier.register_forward_hook(self.keep)

    def keep(self, module, inputs, output):
        self.kept = output


def test_a_method_with_hooks_can_be_averaged_and_adapted(worker, monkeypatch):
    monkeypatch.setitem(METHODS.classes, "keeping", Keeping)
    rows = {"both": AVERAGED["ema"] | ADAPTED["batch-norm"]}
    hooked, plain = (list(train(planned(rows, method=name, steps=2), worker))[-1] for name in ("keeping", "erm"))
    assert scores(hooked) == scores(plain)


PLUGIN = """
import torch
from sdgbench import Adapter, Average

class Early(Average):
    name = "early"

    def __init__(self, run, *, step: int = 2):
        super().__init__(run)
        self.step, self.weights = step, {}

    def observe(self, step, trained):
        if step == self.step:
            self.weights = {key: value.clone() for key, value in trained.state_dict().items()}

    def model(self, trained):
        (earlier := self.run.copy(trained)).load_state_dict(self.weights)
        return earlier

class Broken(Adapter):
    name = "broken"

    def predict(self, images):
        return self.model(images) * torch.nan
"""


def test_rows_are_added_to_a_finished_table(store, tmp_path, monkeypatch, worker, command):
    (plugin := tmp_path / "mine.py").write_text(PLUGIN)
    sweep = DEMO | {"schedule": "constant", "evaluations": 2}

    def launched(rows):
        plan = sdgbench.plan(sweep | {"rows": rows}, plugins=[plugin])
        return plan, sdgbench.run(plan, store=store.folder, executor="local", cpus_per_trial=1)

    rows = {"ERM": {}, "Early": {"scoring.average": "early"}, "Broken": {"scoring.adapt": "broken"}}
    launched(rows)
    with monkeypatch.context() as patch:
        patch.delattr(Trainer, "step")
        plan, result = launched(rows | {"Tent": ADAPTED["tent"], "Early + T3A": rows["Early"] | ADAPTED["t3a"]})
    cells = result.cells.query("column == 'Avg'").set_index("row")
    assert cells["state"].to_dict() == dict.fromkeys(cells.index, "measured") | {"Broken": "diverged"}
    assert "Tent¶" in result.text.replace(" ¶", "¶")
    assert "ERM¶" not in result.text.replace(" ¶", "¶")
    assert "Saw unlabelled images of each target" in (text := " ".join(result.text.split()))
    assert "N/A: the averaged or adapted model diverged." in text

    second = list(train(planned({"a": {}}, steps=2, schedule="constant"), worker))[-1]
    assert cells.loc["Early", "mean"] == pytest.approx(second.metrics[MEAN])
    (record,) = read_records(store).values()
    assert (record.state, record.error) == ("finished", None)
    export = "export", record.id, "--store", store.folder, "--out", (file := tmp_path / "early.safetensors")
    assert "(Early; Early + T3A)" in " ".join(command(*export, "--average", "ema").stderr.split())
    assert command(*export, "--average", "early").returncode == 0
    torch.testing.assert_close(safetensors.torch.load_file(file), safetensors.torch.load(second.weights))

    launched({"ERM": {}, "EMA": AVERAGED["ema"]})
    assert read_records(store)[record.id].metrics.keys() > record.metrics.keys()
    assert read_records(store)[record.id].metrics[MEAN] == record.metrics[MEAN]
    assert len(store.averaged_weights()[record.id]) == 2

    selected = sdgbench.report(plan, store=store.folder, select="oracle").cells.query("column == 'Avg'")
    assert selected["state"].tolist() == cells["state"].tolist()
    sdgbench.prune("sweep", yes=True, store=store.folder)
    assert not store.averaged_weights()


def test_an_adapter_that_fails_is_trained_for_once_and_leaves_the_other_rows_their_cells(store, tmp_path):
    (plugin := tmp_path / "mine.py").write_text(PLUGIN.replace("* torch.nan", "[:, 1:]"))
    rows = {"ERM": {}, "Broken": {"scoring.adapt": "broken"}}
    (sweep := tmp_path / "mine.yaml").write_text(json.dumps(DEMO | {"evaluations": 1, "rows": rows}))
    line = "run", sweep, "--plugin", plugin, "--store", store.folder, "--executor", "local"
    done = in_process(*line, cwd=tmp_path, status=1)
    assert "trying again" not in done.stderr
    result = sdgbench.report(sweep, plugins=[plugin], store=store.folder)
    assert result.cells.query("column == 'Avg'")["state"].tolist() == ["measured", "missing"]
    assert "broken: predict must return logits of the shape [33, 10]" in " ".join(result.text.split())


def test_a_later_row_has_the_curve_of_the_model_that_was_averaged_or_adapted(store, monkeypatch):
    """With the scale's own count of evaluations, which never trains a run again."""

    def launched(rows):
        plan = sdgbench.plan(DEMO | {"rows": rows, "eval_images": 4}, scale="small")
        sdgbench.run(plan, store=store.folder, executor="local", cpus_per_trial=1)
        return plan

    launched({"EMA + T3A": AVERAGED["ema"] | ADAPTED["t3a"]})
    launched({"SMA + T3A": AVERAGED["sma"] | ADAPTED["t3a"]})
    monkeypatch.delattr(Trainer, "step")
    plan = launched({"ERM": {}, "EMA": AVERAGED["ema"], "SMA": AVERAGED["sma"]})
    assert "among 5 evaluated" in " ".join(sdgbench.report(plan, store=store.folder, select="source-val").text.split())


def test_a_checkpoints_diverged_adapter_does_not_end_a_run_that_no_longer_has_it(worker, tmp_path):
    file = stopped_after(1, run := planned({"plain": {}}, steps=2, eval_images=4), worker, tmp_path / "saved.pt")
    saved = torch.load(file)
    saved["scores"]["kept"]["stage_1/tent-0123abcd/accuracy/colour"] = math.nan
    torch.save(saved, file)
    _, resumed, *_, last = train(run, worker, checkpoint_file=file)
    assert (type(resumed), type(last)) == (Resumed, Finished)


def test_the_manuals_plugins_train_and_resume(worker, tmp_path):
    (file := tmp_path / "manual.py").write_text(plugin_example("(Average)") + plugin_example("class MeanTeacher"))
    plugins.load_all([file])
    run = planned({"a": {"scoring.average": "halfway", "scoring.adapt": "centred"}}, method="mean-teacher", steps=4)
    run = replace(run, evaluations=run.evaluations[:1])
    *_, whole = train(run, worker)
    *_, resumed = train(run, worker, checkpoint_file=stopped_after(3, run, worker, tmp_path / "saved.pt"))
    assert (resumed.averages, scores(resumed)) == (whole.averages, scores(whole))
    assert whole.weights not in whole.averages.values()


def key_of(row, **settings):
    return planned({"a": row}, **settings).evaluations[0].readout.key


def test_a_readouts_key_follows_from_its_settings_that_have_an_effect():
    ema = key_of({"scoring.average": "ema"})
    assert ema == "ema-" + hashlib.sha256(b'["ema",1,{"memory":0.2}]').hexdigest()[:8]  # stores hold it
    assert ema == key_of({"scoring.average": {"name": "EMA", "memory": "0.20"}}, lr=0.5)
    assert ema != key_of({"scoring.average": "ema", "ema.memory": 0.1})
    fixed = {"scoring.average": "ema", "ema.decay": 0.9}
    assert ema != key_of(fixed) == key_of(fixed | {"ema.memory": 0.1})
    # Bare keys are the recipe's.
    tent = key_of({"scoring.adapt": "tent"})
    assert tent == key_of({"scoring.adapt": "tent", "tent.batch_size": 200}, lr=0.5, batch_size=4)
    assert key_of({"scoring.adapt": "none"}, **{"scoring.adapt": "tent"}) == ""


def test_a_users_method_keeps_the_keys_of_a_readouts_name():
    class Mine(ERM):
        name = "ema"

        def __init__(self, setup, *, decay: float = 2):
            super().__init__(setup)

    default = key_of(AVERAGED["ema"])
    plugins.load_all([Mine])
    run = planned({"a": {"method": "ema", "ema.decay": 5, "scoring.average": "ema"}})
    assert (run.spec.method.settings, run.averages[0].key) == ({"decay": 5}, default)
    run = planned({"a": {"method": "ema", "scoring.average": {"name": "ema", "decay": 0.5}}})
    assert (run.spec.method.settings, run.averages[0].settings) == ({"decay": 2}, '{"decay": 0.5}')


@pytest.mark.parametrize(
    ("sweep", "reason"),
    [
        ({"benchmark": "cifar10", "scoring.average": "swad"}, "swad needs a source validation set"),
        ({"benchmark": "digits", "scoring.adapt": "tent"}, "tent needs batch norm, which digitnet lacks"),
        ({"method": "asr-norm", "scoring.adapt": "batch-norm"}, "which asr-norm replaces"),
        ({"benchmark": "reid", "scoring.adapt": "t3a"}, "t3a is not defined for retrieval"),
        ({"method": "pden", "stage": 1, "scoring.average": "sma"}, "not up to a stage"),
        ({"scoring.average": "swa"}, "Did you mean"),
        ({"scoring.average": "swad", "swad.tolerance": 0.3}, "greater than 1"),
        ({"scoring.average": "ema", "figure": "confusion"}, "needs .* the final model"),
    ],
)
def test_what_cannot_be_served_is_refused_at_planning(sweep, reason):
    with pytest.raises(InputError, match=reason):
        make_plan({"benchmark": "demo", "method": "erm"} | sweep)


@pytest.mark.slow
def test_timms_batch_norms_stay_frozen_in_an_average_and_can_be_adapted(worker):
    backbone = {"name": "timm", "model": "test_efficientnet", "weights": None}
    rows = {"plain": {}, "swad": AVERAGED["swad"], **ADAPTED}
    run = planned(rows, backbone=backbone, image_size=32, steps=2, **{"recipe.freeze_batch_norm": True})
    *_, last = train(replace(run, evaluations=[each for each in run.evaluations if each.domain == "noisy"]), worker)
    (averaged,) = map(safetensors.torch.load, last.averages.values())
    assert all((value == 1).all() for key, value in averaged.items() if key.endswith("running_var"))
    errors = [value for key, value in last.metrics.items() if key.endswith("error_33/noisy") and "swad" not in key]
    assert len(set(filter(math.isfinite, errors))) == 1 + len(ADAPTED)


@pytest.mark.slow
def test_a_segmentation_can_be_averaged_and_adapted(worker, tmp_path):
    rows = {"plain": {}, "both": AVERAGED["ema"] | {"scoring.adapt": "tent"}}
    run = make_plan({"benchmark": "synthia", "method": "erm", "steps": 1, "rows": rows}, scale="smoke").runs[0]
    run = replace(run, evaluations=[each for each in run.evaluations if each.domain == run.evaluations[0].domain])
    *_, last = train(run, replace(worker, data=miniature.synthia(tmp_path)))
    plain, adapted = (last.metrics[each.key] for each in run.evaluations)
    assert 0 < adapted != plain


@pytest.mark.slow
@pytest.mark.parametrize("method", sorted(METHODS.classes))
def test_every_method_can_be_averaged_and_adapted(method, worker):
    rows = {"a": AVERAGED["swad"] | ADAPTED["t3a"]}
    settings = {"backbone": {"name": "wideresnet", "depth": 10, "width": 1}, "image_size": 32, "scale": "smoke"}
    settings |= {"source": "plain+noisy"} if METHODS[method].needs_sources > 1 else {}
    run = planned(rows, method=method, steps=2, eval_images=4, **settings)
    *_, last = train(replace(run, evaluations=run.evaluations[:1]), worker)
    assert isinstance(last, Finished)
    assert math.isfinite(last.metrics[run.evaluations[0].key])
