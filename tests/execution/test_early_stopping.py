"""Searches through Ray Tune, whose weaker candidates are stopped."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.runs.early_stopping import Group, RungScore
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Rung
from tests.support import LOCAL, in_process, kill_with_children, mlflow_runs, sdgbench, started, wait_for

pytestmark = pytest.mark.slow

SEARCH = """
benchmark: {name: folder, path: digits}
source: clean
method: erm
backbone: convnet
image_size: 8
flip: false
batch_size: 16
steps: 90
scale: small
search: {draws: 8, early_stopping: true, space: {lr: {log-uniform: [0.0001, 0.3]}}}
rows: {ERM: {}}
seeds: 1
"""
ONE_AT_A_TIME = "--max-concurrent", 1, "--cpus-per-trial", 1


def prepared(folder, has_noisy_labels=False):
    digits, random = load_digits(), np.random.RandomState(0)
    for index in range(700):
        is_target, label = index >= 600, digits.target[index]
        label = random.randint(10) if is_target and has_noisy_labels else label
        path = folder / "digits" / ("faded" if is_target else "clean") / str(label) / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((digits.images[index] * (12 if is_target else 15)).astype(np.uint8)).save(path)
    (folder / "search.yaml").write_text(SEARCH)
    return folder


def outcome(folder):
    records = read_records(Store(folder / "sdgbench-store"))
    return {
        run: (each.state, each.tags["step"], [score[2:] for score in sorted(each.rung_scores)])
        for run, each in records.items()
    }


def winner(folder, rule):
    in_process("report", "search.yaml", "--select", rule, cwd=folder, status=0)
    (line,) = [
        line for line in (folder / "sdgbench-report/winners/search.md").read_text().splitlines() if "| clean" in line
    ][-1:]
    return [cell.strip() for cell in line.split("|")][4:9]  # the settings, draw, step, validation and target scores


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = prepared(tmp_path_factory.mktemp("search"))
    sdgbench("run", "search.yaml", *ONE_AT_A_TIME, cwd=folder)
    return folder


def test_noise_for_the_targets_labels_changes_no_choice_and_no_stop_and_nor_does_a_kill(searched, tmp_path):
    expected = outcome(searched)
    assert {state for state, _, _ in expected.values()} == {"finished", "stopped"}
    assert {step for state, step, _ in expected.values() if state == "stopped"} <= {"10", "30"}

    log = prepared(tmp_path, has_noisy_labels=True) / "log"
    with log.open("w") as file, started("run", "search.yaml", *ONE_AT_A_TIME, cwd=tmp_path, stderr=file) as driver:
        wait_for(lambda: "[3/8 done" in log.read_text())
        kill_with_children(driver)
    again = sdgbench("run", "search.yaml", *ONE_AT_A_TIME, cwd=tmp_path).stderr
    assert re.search("8 runs: [3-7] stored", again)

    assert outcome(tmp_path) == expected
    assert len(mlflow_runs(tmp_path / "sdgbench-store", "folder:digits")) == 8
    for rule in ("last", "source-val"):
        (*choice, target), (*noisy_choice, noisy_target) = winner(searched, rule), winner(tmp_path, rule)
        assert choice == noisy_choice
        assert float(noisy_target) < 25 < float(target)
    assert "8 stored, 0 to do" in in_process("run", "search.yaml", cwd=tmp_path, status=0).stderr

    # A table that needs them whole trains them, and the search's own table stays as it was.
    before = winner(tmp_path, "last")
    in_process("run", "search.yaml", "--set", "search.early_stopping=false", *LOCAL, cwd=tmp_path, status=0)
    assert {state for state, _, _ in outcome(tmp_path).values()} == {"finished"}
    assert "8 stored, 0 to do" in in_process("run", "search.yaml", cwd=tmp_path, status=0).stderr
    assert winner(tmp_path, "last") == before


def test_without_tune_every_candidate_runs_to_its_end(tmp_path):
    done = in_process("run", "search.yaml", "--set", "steps=9", *LOCAL, cwd=prepared(tmp_path), status=0)
    assert "every candidate runs to its end" in done.stderr
    assert [each[:2] for each in outcome(tmp_path).values()] == [("finished", "9")] * 8


def test_groups_are_apart_earlier_rungs_count_and_a_repeated_one_does_not():
    from sdgbench.orchestrator.execution.ray.asha import GroupedASHA

    groups = [Group(key, Evaluation("source_val", None), key != "error") for key in ("easy", "hard", "error")]
    scheduler = GroupedASHA(groups, [RungScore(key, "old", 1, 90) for key in ("easy", "error")])

    def decision(run, group, score, may_stop=True):
        job = SimpleNamespace(run=SimpleNamespace(spec=SimpleNamespace(id=run), may_stop=may_stop))
        trial = SimpleNamespace(trial_id=run, config={"attempt": SimpleNamespace(job=job)})
        return scheduler.on_trial_result(None, trial, {"event": Rung(1, 1, {group: score})})

    assert [decision("a", group, 50) for group in ("easy", "hard", "error")] == ["STOP", "CONTINUE", "CONTINUE"]
    assert decision("b", "easy", 1, may_stop=False) == "CONTINUE"
    assert decision("c", "hard", 60) == decision("a", "hard", 50) == "CONTINUE"
    assert decision("d", "hard", 55) == "STOP"  # the top third of 50 and 60 starts at 56.7; with 50 twice, at 53.3
