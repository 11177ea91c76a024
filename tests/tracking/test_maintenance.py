"""`prune`, `--rerun`, and the files that a store keeps."""

import json

import safetensors.torch
import torch

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking import maintenance
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Diverged, Failed
from tests.support import PAIR, client, record_launch


def fill(path):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(safetensors.torch.save({"zeros": torch.zeros(2**17)}))


def test_prune_frees_the_weights_of_the_named_sweeps_and_keeps_their_results(store, command):
    plans = [make_plan([name], seeds=1) for name in ("demo", PAIR)]
    for plan in plans:
        record_launch(store, plan, lambda run: 50)
        for run in plan.runs:
            fill(store.weights(run.spec.id))
    fill(store.weights(f"{plans[0].runs[0].spec.id}.ema"))
    before = read_records(store)
    assert "Did you mean 'demo'" in command("prune", "demo", "dmeo", "--store", store.folder).stderr
    assert "4 runs: 2.5 MiB" in command("prune", "Demo", "paper", "--store", store.folder).stdout
    assert {path.stem for path in store.folder.glob("weights/*")} == {run.spec.id for run in plans[1].runs}
    with store.write_lock():
        assert "in use" in command("prune", "--store", store.folder).stderr
    assert "8 runs" in command("prune", "--store", store.folder).stdout
    assert read_records(store) == before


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
    maintenance.drop_stale_files(store, plan, {deleted, failed}, read_records(store))
    assert [path.stem for path in store.folder.glob("weights/*")] == [finished]
    assert [path.stem for path in store.folder.glob("checkpoints/*")] == [failed]
