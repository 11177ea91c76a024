"""`table.add_columns`."""

import re
from dataclasses import replace
from statistics import fmean

import pytest
import torch
from torch import nn

import sdgbench
from sdgbench.models.backbone import IMAGENET, Backbone
from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.network_size import network_size
from sdgbench.orchestrator.evaluation.scores import Metric
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.formats import frames
from sdgbench.orchestrator.report.formats.text import texts
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.comparisons import compare
from sdgbench.orchestrator.report.views.paper import paper_view
from sdgbench.orchestrator.training.events import Finished, Progress
from tests.report.support import grid, measurements, stored_table, table_with, words

ALL = ["worst_target", "calibration_error", "parameters", "flops", "train_time"]
ROWS = {"ERM": {"method": "erm"}, "CPerb": {"method": "cperb"}, "EFDMix": {"cited": True}}
SWEEP = {"benchmark": "pacs", "rows": ROWS, "table": {"add_columns": ALL}}


def added(table):
    return [line[-len(table.layout.style.add_columns) :] for line in grid(table)]


def with_results(table, **changes):
    return Table(replace(table.results, **changes))


def changed(table, method, seed, change):
    """With one source's run of that method and seed changed."""
    records = table.results.records
    (old,) = [
        r for r in records.values() if (r.spec.method.name, r.spec.seed, r.spec.source) == (method, seed, "photo")
    ]
    return with_results(table, records=records | {old.id: change(old)})


@pytest.fixture(scope="module")
def table():
    return table_with(make_plan([SWEEP]), measurements)


def test_the_values_their_units_and_their_ranks(table):
    # ERM's first seed has 30 on its worst target. Its three targets' errors are 4, 5 and 6.
    assert added(table) == [
        ["Worst", "ECE ↓", "Params (M)", "FLOPs (G)", "Time (min)"],
        ["31.0 ± 1.0", "6.0 ± 1.0", "11.2", "3.6", "3.0 ± 1.0"],
        ["36.0 ± 1.0", "8.0 ± 1.0", "11.2", "3.6", "9.0 ± 3.0"],
        ["-"] * 5,
    ]
    ranks = [[shown.rank for shown in row[-5:]] for row in paper_view(table).panels[0].rows]
    assert ranks[:2] == [["second", "best", None, None, None], ["best", "second", None, None, None]]
    assert "Hardware: Some GPU." in words(table)
    means = frames.cells_frame([table]).query("row == 'ERM'").set_index("column")["mean"]
    assert means[ALL].tolist() == pytest.approx([31, 6, 11_180_103, 3.63e9, 180])


def test_the_worst_of_errors_is_the_highest(table):
    columns = {name: replace(c, metric=Metric("accuracy", False)) for name, c in table.layout.columns.items()}
    errors = with_results(table, layout=replace(table.layout, columns=columns))
    assert [line[0] for line in added(errors)[:3]] == ["Worst ↓", "51.0 ± 1.0", "56.0 ± 1.0"]
    assert [row[-5].rank for row in paper_view(errors).panels[0].rows[:2]] == ["best", "second"]


def test_they_change_no_run_no_cell_and_no_test(table):
    plain = table_with(make_plan([SWEEP | {"table": {}}]), measurements)
    assert plain.layout.variant == table.layout.variant
    assert [line[:-5] for line in grid(table)] == grid(plain)
    assert [each.difference for each in compare(table)] == [each.difference for each in compare(plain)]


def test_a_seed_is_left_out_if_one_of_its_runs_lacks_the_value(table):
    def older(record):
        kept = {k: v for k, v in record.metrics.items() if k.startswith("accuracy") or k.endswith("error/sketch")}
        return replace(record, metrics=kept)

    table = changed(table, "erm", 2, older)
    assert added(table)[1] == ["31.0 ± 1.0", *(f"{x} (2/3 seeds)" for x in ("5.5 ± 0.7", 11.2, 3.6, "2.5 ± 0.7"))]
    assert "ECE: the store lacks it for 1 run of ERM." in words(table)
    table = changed(changed(table, "erm", 0, older), "erm", 1, older)
    assert added(table)[1][1:] == ["not stored"] * 4


def test_a_gap_or_a_divergence_in_the_row_is_one_in_its_added_scores(table):
    failed = changed(table, "erm", 0, lambda record: replace(record, state="failed", metrics={}))
    assert added(failed)[1][:3] == ["31.5 ± 0.7 (2/3 seeds)", "6.5 ± 0.7 (2/3 seeds)", "11.2 (2/3 seeds)"]
    lost = changed(table, "erm", 0, lambda record: replace(record, state="diverged", metrics={}))
    assert added(lost)[1] == [*["N/A (1/3 diverged)"] * 2, "11.2", "3.6", "N/A (1/3 diverged)"]


def test_times_on_different_hardware_are_refused(table):
    mixed = changed(table, "cperb", 1, lambda old: replace(old, tags=old.tags | {"hardware.processor": "Other GPU"}))
    assert [line[-1] for line in added(mixed)] == ["Time", "not applicable", "not applicable", "-"]
    assert "different hardware cannot be compared (Other GPU; Some GPU)" in words(mixed)
    assert frames.cells_frame([mixed]).query("column == 'train_time'")["mean"].isna().all()
    resumed = changed(table, "cperb", 2, lambda old: replace(old, tags=old.tags | {"resumed_at": "5"}))
    assert added(resumed)[2][-1] == "7.5 ± 2.1 (2/3 seeds)"
    shared = changed(table, "cperb", 2, lambda old: replace(old, tags=old.tags | {"hardware.shared_gpu": "true"}))
    assert added(shared)[2][-1] == "7.5 ± 2.1 (2/3 seeds)"


def test_a_stage_has_no_time_and_fine_tuning_includes_its_parents():
    rows = {"Whole": {}, "Stage": {"stage": 1}, "Tuned": {"shots": 4}}
    sweep = {"benchmark": "digits", "method": "pden", "rows": rows, "table": {"add_columns": "train_time"}}
    table = table_with(make_plan([sweep], seeds=1), measurements)
    assert [line[-1] for line in texts(paper_view(table).panels[-1])] == ["Time (min)", "2.0", "not applicable", "4.0"]


@pytest.mark.parametrize(("rule", "expected"), [("last", ["30.0", "5.0"]), ("source-val", ["10.0", "9.0"])])
def test_they_are_read_at_the_step_that_the_rule_chose(store, rule, expected):
    def events(run):
        last = measurements(run)
        values = {"accuracy": 10, "calibration-error": 9}
        early = {key: values[kind] for key in last if (kind := key.partition("/")[0]) in values}
        return [Progress(5, 10, early | {"accuracy/source_val": 99}), Finished(10, last)]

    sweep = {"benchmark": "pacs", "source": "photo", "method": "erm", "table": {"add_columns": ALL[:2]}}
    assert added(stored_table(store, make_plan([sweep], seeds=1), events, rule))[1] == expected


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"table": {"add_columns": ["flop"]}}, "Did you mean 'flops'?"),
        ({"table": {"add_columns": ["flops", "FLOPs"]}}, "different columns"),
        ({"benchmark": "cifar10", "table": {"add_columns": "worst_target"}}, "needs several targets"),
        ({"benchmark": "imagenet", "table": {"add_columns": "worst_target"}}, "columns of one metric"),
        ({"grid": {"benchmark": ["pacs", "demo"]}, "table": {"add_columns": "flops"}}, "would mix"),
        ({"table": {"settings_as_columns": True}}, "has no grid"),
        ({"table": {"width": "wide"}}, "Choose from: column, page"),
    ],
)
def test_what_cannot_be_shown_is_refused_by_the_plan(sweep, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make_plan([{"method": "erm"} | ({} if "grid" in sweep else {"benchmark": "pacs"}) | sweep], seeds=1)


def test_resnet18_has_the_size_that_torchvision_publishes():
    size = network_size(ResNet18(1000, IMAGENET), (224, 224))
    assert size == {"speed/parameters": 11_689_512, "speed/flops_per_image": pytest.approx(2 * 1.814e9, rel=1e-3)}


class Attention(Backbone):
    def __init__(self):
        super().__init__(2, IMAGENET)
        self.net = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, images):
        tokens = images.flatten(1, 2)
        return self.net(tokens, tokens, tokens, need_weights=False)[0]


def test_attention_is_counted_and_a_network_that_cannot_be_costs_no_run():
    # 12 tokens of 8 numbers: four projections, and two products of all pairs.
    with torch.no_grad():
        assert network_size(Attention(), (4, 8))["speed/flops_per_image"] == 2 * (4 * 12 * 8 * 8 + 2 * 12 * 12 * 8)
    with pytest.warns(UserWarning, match="cannot count"):
        assert list(network_size(Attention(), (4, 7))) == ["speed/parameters"]


def test_real_runs_store_all_that_the_columns_need(store):
    sweep = {"benchmark": "demo", "method": "erm", "table": {"add_columns": ALL}}
    plan = sdgbench.plan(sweep, scale="smoke", seeds=1)
    cells = sdgbench.run(plan, store=store.folder, executor="local").cells.set_index("column")["mean"]
    (run,) = sdgbench.load_runs(store.folder).to_dict("records")
    assert cells["worst_target"] == cells.drop([*ALL, "Avg"]).min()
    errors = [value for key, value in run.items() if key.startswith("calibration") and "source_val" not in key]
    assert cells["calibration_error"] == pytest.approx(fmean(errors))
    assert 0 < cells["parameters"] < cells["flops"]
    assert cells["train_time"] == run["speed/train_seconds"]
