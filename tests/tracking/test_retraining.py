"""A second training of a stored run replaces all of it, and only once it has ended."""

import os
from unittest import mock

import pytest
import safetensors.torch
import torch

import sdgbench
from sdgbench.orchestrator.tracking.files.retraining import Retraining
from sdgbench.orchestrator.tracking.records import read_records
from tests.support import LOCAL, in_process, mlflow_runs

PLUGIN = """
import os

from sdgbench import Method


class Unrepeatable(Method):
    name = "unrepeatable"

    def begin_step(self, step, source):
        if step == 2 and os.environ["FACTOR"] == "fail":
            raise RuntimeError("as scripted")
        if step == 2 and os.environ["FACTOR"] == "stop":
            raise KeyboardInterrupt

    def losses(self, batch):
        loss = self.cross_entropy(self.model(batch.images), batch.labels)
        return {"total": loss * float(os.environ["FACTOR"].replace("fail", "1").replace("stop", "1"))}
"""
SWEEP = "benchmark: demo\nmethod: unrepeatable\nsteps: 4\nevaluations: 1\nseeds: 1\nkeep_weights: true\n"
SWEEPS = {"first": "eval_images: 16\nscoring.average: ema", "second": "eval_images: 24"}


@pytest.fixture
def launch(store, tmp_path):
    """Each `factor` gives another model under the same id, as each training does on a GPU."""
    (tmp_path / "mine.py").write_text(PLUGIN)
    for name, more in SWEEPS.items():
        (tmp_path / f"{name}.yaml").write_text(SWEEP + more)

    def run(sweep, factor, *options, status=0):
        line = "run", f"{sweep}.yaml", "--store", store.folder, "--plugin", "mine.py", *LOCAL
        line += "--retries", 0, "--checkpoint-every", 0, *options
        with mock.patch.dict(os.environ, FACTOR=str(factor)):
            return in_process(*line, cwd=tmp_path, status=status).stderr

    return run


def stored(store):
    (record,) = read_records(store).values()
    scores = {key: value for key, value in record.metrics.items() if "speed/" not in key}
    return record.state, scores, {path.name: path.read_bytes() for path in store.weight_files()}


def test_after_prune_another_score_replaces_all_scores_and_no_table_loses_a_cell(store, launch):
    launch("first", 1)
    _, old, _ = stored(store)
    sdgbench.prune(yes=True, store=store.folder)
    launch("second", -1)
    _, new, _ = stored(store)
    assert new.keys() > old.keys()
    assert new["loss/total"] < 0 < old["loss/total"]
    errors = [key for key in old if "calibration-error" in key]
    assert any(key.startswith("ema-") for key in errors)
    assert all(new[key] != old[key] for key in errors)
    (run,) = mlflow_runs(store.folder, "demo")
    assert run.data.tags["sdgbench.tables"] == "first, second"
    assert "1 stored, 0 to do" in launch("first", "fail")


def test_a_rerun_that_fails_or_is_stopped_keeps_the_old_result_and_then_resumes(store, launch):
    launch("first", 1)
    before, (run_id,) = stored(store), read_records(store)
    launch("first", "fail", "--rerun", run_id, status=1)
    assert stored(store) == before
    assert "training it again failed" in read_records(store)[run_id].error
    launch("first", "stop", "--rerun", run_id, status=1)
    assert stored(store) == before
    assert "resumed at step 2" in launch("first", -1, "--rerun", run_id)
    state, scores, weights = stored(store)
    assert (state, scores.keys(), weights.keys()) == ("finished", before[1].keys(), before[2].keys())
    assert (scores["loss/total"] < 0, len(weights)) == (True, 2)
    for name, content in weights.items():
        new, old = map(safetensors.torch.load, (content, before[2][name]))
        assert not all(torch.equal(new[key], old[key]) for key in new)
    assert (read_records(store)[run_id].error, list(store.folder.glob("retraining/*"))) == (None, [])


@pytest.mark.parametrize("step", ["replace_stored", "discard"])
def test_a_launch_that_dies_while_it_replaces_a_run_loses_neither_training(store, launch, step):
    launch("first", 1)
    (run_id,), plain = read_records(store), getattr(Retraining, step)

    def dying(self, *arguments):
        if self.has_ended:
            raise KeyboardInterrupt
        return plain(self, *arguments)

    with mock.patch.object(Retraining, step, dying):
        launch("first", -1, "--rerun", run_id, status=None)
    assert "1 stored, 0 to do" in launch("first", "fail")
    state, scores, weights = stored(store)
    assert (state, scores["loss/total"] < 0, len(weights)) == ("finished", True, 2)
    assert len(mlflow_runs(store.folder, "demo")) == 1
