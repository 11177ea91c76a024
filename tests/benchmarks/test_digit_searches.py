"""MNIST-M is made from MNIST's test set, so that set must choose among no settings."""

import numpy as np
import pytest

from sdgbench.orchestrator.benchmarks.digits import Digits
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.model_selection import Results
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.tracking.tracker import tracker_of
from sdgbench.orchestrator.training.events import Finished
from sdgbench.orchestrator.training.inputs import Dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests import miniature_digits
from tests.support import record_launch

ERM = {"benchmark": "digits", "method": "erm", "seeds": 1}
SEARCH = ERM | {"rows": {"ERM": {"grid": {"lr": [0.1, 0.2]}}}}
GRID = ERM | {"grid": {"lr": [0.1, 0.2]}}


def table_of(store, sweep, rule):
    """The rate 0.1 is better on the unused training digits, and 0.2 on MNIST's test set and on the targets."""

    def outcome(run):
        is_low = run.spec.recipe.settings["lr"] == 0.1
        return Finished(10, {e.key: 80 if is_low == e.domain.endswith(".search") else 60 for e in run.evaluations})

    (layout,) = record_launch(store, make_plan([sweep], select=rule), outcome)
    return Table.of(Results(layout, tracker_of(store).read_records(), store), rule)


@pytest.mark.parametrize("rule", [None, "source-val", "augmented-val"])
def test_the_unused_digits_choose_a_searchs_winner(store, rule):
    assert {cell.mean for cell in table_of(store, SEARCH, rule).cells} == {60}


@pytest.mark.parametrize("rule", ["last", "source-val", "augmented-val"])
def test_the_unused_digits_rank_a_grid(store, rule):
    assert [cell.row for cell in table_of(store, GRID, rule).ranked("Avg")] == ["lr=0.1", "lr=0.2"]


def test_the_unused_digits_stop_a_search_early():
    search = {"draws": 3, "space": {"lr": {"loguniform": [0.001, 0.1]}}, "early_stopping": True}
    runs = make_plan([ERM | {"search": search}]).runs
    assert {group.validation.domain for run in runs for group in run.groups} == {"source_val.search"}


def test_a_row_with_fixed_settings_validates_as_the_papers_do():
    runs = make_plan(["reproduce-digits"], select="source-val").runs
    assert {each.domain for run in runs for each in run.evaluations if each.is_of_sources} == {"source_val"}


@pytest.mark.parametrize("source", ["mnist", "mnist+svhn"])
def test_they_are_neither_trained_nor_tested_on(tmp_path, monkeypatch, cache, source):
    monkeypatch.setattr(Digits, "sources", {"mnist": 50})
    data = miniature_digits.digits(tmp_path)
    labels = miniature_digits.drawn("train", side=28, channels=1)[1]
    run = make_plan([SEARCH | {"source": source}], scale="smoke").runs[0]
    dataset = Dataset(run.spec.benchmark, data)
    validated, *_ = dataset.testing(run.spec, Evaluation("source_val.search", None))[0].values()
    assert validated.labels.tolist() == labels[50:].tolist()
    assert dataset.domain("mnist").sets["train"].labels.tolist() == labels[:50].tolist()
    (held_out,) = dataset.splits.test_sets(Evaluation("mnist", None), "mnist", dataset.domain("mnist"), 0).values()
    assert np.array_equal(held_out.labels, miniature_digits.drawn("t10k", side=28, channels=1)[1])
    *_, last = train(run, WorkerConfig(data, Cache(cache)))
    assert last.metrics["accuracy_32/source_val.search" + "/mnist" * ("+" in source)] % 5 == 0  # of 20 digits
