"""`status`, `prune`, `delete`, `--rerun`, and the files that a store keeps."""

import io
import json
import time
from datetime import datetime

import pytest
import safetensors.torch
import torch

import sdgbench
from sdgbench.orchestrator.api import steering
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking import maintenance
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Diverged, Failed, Finished
from tests.support import PAIR, client, record_launch


def fill(path):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(safetensors.torch.save({"zeros": torch.zeros(2**17)}))


@pytest.fixture
def sweeps(store, monkeypatch):
    """`a` and `b` share their runs of ERM. Returns each run's id, by its method and seed."""
    monkeypatch.setenv("SDGBENCH_STORE", str(store.folder))
    ids = {}
    for name, other in {"a": "cperb", "b": "mixup"}.items():
        rows = {"ERM": {"method": "erm"}, "Other": {"method": other}}
        plan = make_plan([{"name": name, "benchmark": "demo", "rows": rows}], seeds=2)
        scores = {"accuracy/source_val": 90.0, "accuracy/target_mean": 61.25, "macro-f1/target_mean": 5.0}
        record_launch(store, plan, lambda run, scores=scores: Finished(9, scores))
        ids |= {(run.spec.method.name, run.spec.seed): run.spec.id for run in plan.runs}
    for run_id in ids.values():
        fill(store.weights(run_id))
    return ids


def methods_with_weights(store, ids):
    return sorted(key for key, run_id in ids.items() if store.weights(run_id).exists())


def test_prune_asks_first_spares_shared_runs_and_keeps_all_results(store, command, sweeps, monkeypatch):
    fill(store.weights(f"{sweeps['cperb', 0]}.ema"))
    before = read_records(store)
    for line in [("prune",), ("prune", "a")]:
        done = command(*line)
        assert (done.returncode, sweeps["cperb", 1] in done.stdout, len(store.weight_files())) == (2, True, 7)
    assert f"Spared 2 runs, also used by the row ERM of b: {sweeps['erm', 0]}, {sweeps['erm', 1]}" in done.stdout
    assert "unknown launched sweep 'c'" in command("prune", "a", "c", "--yes").stderr
    for typed, left in {"n\n": 7, "y\n": 4}.items():
        monkeypatch.setattr("sys.stdin", type("Terminal", (io.StringIO,), {"isatty": lambda self: True})(typed))
        done = command("prune", "A", "paper")
        assert len(store.weight_files()) == left
    assert "Deleted the weights of 2 runs: 1.5 MiB" in done.stdout
    assert command("prune", "a", "b", "--only", "seed!=0", "--yes").returncode == 0
    assert methods_with_weights(store, sweeps) == [("erm", 0), ("mixup", 0)]
    assert "2 runs" in command("prune", "--yes").stdout
    assert (read_records(store), store.weight_files()) == (before, [])


def test_delete_asks_first_and_spares_shared_runs_unless_their_ids_are_given(store, command, sweeps):
    assert command("delete", "a").returncode == 2
    assert set(sdgbench.delete("a").runs) == {sweeps["cperb", 0], sweeps["cperb", 1]}
    assert len(read_records(store)) == 6
    assert command("delete", "a", sweeps["erm", 1][:8], "--yes").returncode == 0
    assert sdgbench.delete("b", only={"row": "Other", "seed": 0}, yes=True).is_done
    assert methods_with_weights(store, sweeps) == [("erm", 0), ("mixup", 1)]
    assert read_records(store).keys() == {sweeps["erm", 0], sweeps["mixup", 1]}
    assert command("status", "--verify").returncode == 0
    with pytest.raises(sdgbench.InputError, match="no sweep or run"):
        sdgbench.delete([], yes=True)


def test_a_claimed_run_is_left_alone_even_if_it_was_claimed_after_the_question(store, sweeps):
    listed, claimed = steering.to_delete(store, ["a"], []), sweeps["cperb", 0]
    with store.write_lock():
        (driver := store.join()).claim(claimed)
    assert list(steering.carry_out(store, listed).runs) == [sweeps["cperb", 1]]
    assert claimed in sdgbench.prune(yes=True).spared
    assert methods_with_weights(store, sweeps) == [("cperb", 0)]
    assert driver.changed.read() == set(sweeps.values()) - {claimed}
    store.leave(driver)


def test_status_takes_sweeps_ids_and_conditions_and_shows_scores_and_dates(store, command, sweeps):
    def shown(*words, only=None):
        return sorted((run.settings["method"], run.settings["seed"]) for run in sdgbench.status(words, only=only))

    assert shown("a", only="row!=ERM") == [("cperb", 0), ("cperb", 1)]
    assert shown("b", sweeps["cperb", 1], only=["seed=1.0", "method!=erm"]) == [("cperb", 1), ("mixup", 1)]
    line = command("status", sweeps["erm", 0]).stdout.splitlines()[2].split()
    assert line[8:11] == ["accuracy", "90.0", "61.2"]
    for date in (line[4:6], line[6:8]):
        assert abs(datetime.fromisoformat(" ".join(date)).timestamp() - time.time()) < 600
    for wrong, said in {"row=EMR": "Did you mean 'ERM'", "sede=0": "Did you mean 'seed'", "row!=": "KEY!="}.items():
        done = command("status", "--only", wrong)
        assert (done.returncode, said in done.stderr) == (2, True)
    assert "nothing to cancel" in command("cancel", "a").stderr


def test_a_line_of_a_grid_is_found_by_its_label_its_row_and_a_domains_heading(store):
    rows = {"ERM": {"method": "erm"}, "Other": {"method": "mixup"}}
    sweep = {"benchmark": "pacs", "source": ["art_painting", "photo"], "rows": rows, "grid": {"lr": [0.1, 0.2]}}
    record_launch(store, make_plan(sweep, only=["seed=0"]), lambda run: 50)
    for only, count in {"row=ERM": 4, "row=ERM, lr=0.2": 2, "source=Art": 4, "seed!=1": 8}.items():
        assert len(sdgbench.status(only=only, store=store.folder)) == count


def test_a_renamed_row_does_not_spare_its_own_runs(store):
    for row in ("Before", "After"):
        plan = make_plan({"name": "a", "benchmark": "demo", "seeds": 1, "rows": {row: {"method": "erm"}}})
        record_launch(store, plan, lambda run: 50)
    assert list(sdgbench.delete("a", only="row=After", store=store.folder).runs) == [plan.runs[0].spec.id]


def test_a_negated_condition_plans_the_other_runs():
    plan = make_plan([PAIR], seeds=3, only=["row!=ERM", "seed != 0,2", "source=photo,sketch", "source!=Photo"])
    assert [(run.spec.method.name, run.spec.seed, run.spec.source) for run in plan.runs] == [("cperb", 1, "sketch")]


def test_rerun_chooses_diverged_runs_or_a_run_with_those_fine_tuned_from_it(store, command):
    plan = make_plan(["pden-few-shot"], seeds=1)
    parent = next(run for run in plan.runs if run.children)
    diverged = next(run for run in plan.runs if run.spec.parent and run not in parent.children)
    record_launch(store, plan, lambda run: Diverged(1) if run is diverged else 50)
    for run in plan.runs:
        fill(store.weights(run.spec.id))
    line = ("plan", "pden-few-shot", "--seeds", 1, "--store", store.folder, "--json", "--rerun")
    for word, expected in {"Diverged": [diverged], parent.spec.id: [parent, *parent.children]}.items():
        runs = json.loads(command(*line, word).stdout)["runs"]
        assert {run["id"] for run in runs if run["work"]} == {run.spec.id for run in expected}
    assert "no run of these sweeps" in command("plan", "demo", *line[2:], parent.spec.id).stderr


def test_files_of_deleted_or_unfinished_runs_do_not_pass_for_those_of_the_next_attempt(store):
    plan = make_plan([{"extends": "demo", "keep_weights": False}], seeds=1)
    finished, deleted, failed, _ = ids = [run.spec.id for run in plan.runs]
    record_launch(store, plan, lambda run: Failed("boom", "") if run.spec.id == failed else 50)
    client(store.folder).delete_run(read_records(store)[deleted].mlflow_id)
    for run_id in ids[:3]:
        fill(store.weights(run_id))
        fill(store.checkpoint(run_id))
    fill(store.weights(f"{failed}.ema"))
    maintenance.drop_stale_files(store, plan.runs, {deleted, failed}, read_records(store))
    assert [path.stem for path in store.folder.glob("weights/*")] == [finished]
    assert [path.stem for path in store.folder.glob("checkpoints/*")] == [failed]
