import pandas as pd
import pytest

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.formats.frames import cells_frame
from sdgbench.orchestrator.report.formats.text import texts
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.paper import paper_view
from sdgbench.orchestrator.report.views.selection_rules import selection_rules_view
from sdgbench.orchestrator.training.events import Finished, Progress
from tests.report.support import grid, stored_table, words
from tests.support import record_launch

#          step: validation, colour, faded, shadow, noisy
CURVES = {10: [70, 90, 10, 10, 10], 20: [95, 20, 30, 40, 50], 30: [80, 40, 50, 60, 70], 40: [90, 30, 40, 50, 60]}
DOMAINS = ["source_val", "colour", "faded", "shadow", "noisy"]


def events(run, late=()):
    scores = {
        step: {f"accuracy/{d}": v for d, v in zip(DOMAINS, values, strict=True)} for step, values in CURVES.items()
    }
    early = [Progress(step, 40, {k: v for k, v in scores[step].items() if k not in late}) for step in (10, 20, 30)]
    return [*early, Finished(40, scores[40])]


@pytest.fixture
def plan():
    return make_plan(["demo"], seeds=1, only=["row=ERM"])


@pytest.mark.parametrize(
    ("rule", "row", "said"),
    [
        ("last", [30, 40, 50, 60, 45], "Selection: last step."),
        ("source-val", [20, 30, 40, 50, 35], "source's validation set, among 4 evaluated"),
        # One step for all targets, though Colour alone peaks at another.
        ("Oracle", [40, 50, 60, 70, 55], "Selection: oracle"),
        ("oracle-per-target", [90, 50, 60, 70, 67.5], "each target at its own best step"),
    ],
)
def test_each_rule_rebuilds_the_table(store, plan, command, tmp_path, rule, row, said):
    record_launch(store, plan, events)
    assert command("report", "demo", "--select", rule, "--store", store.folder, "--out", "out").returncode == 0
    cells = pd.read_parquet("out/cells.parquet").query("row == 'ERM'")
    assert (cells["mean"].tolist(), set(cells["selection"])) == (row, {rule.lower()})
    assert all(
        said in (tmp_path / "out" / name).read_text().replace("&#39;", "'")
        for name in ("demo.tex", "demo.md", "index.html")
    )


def own_rules():
    rows = {"Plain": {"lr": 0.1}, "Best": {"lr": 0.2, "select": "oracle"}, "Val": {"lr": 0.3, "select": "source-val"}}
    sweep = {"benchmark": "demo", "method": "erm", "rows": rows, "table": {"caption": "Mine."}}
    return make_plan([sweep], seeds=1)


def test_a_row_may_have_its_own_rule_which_no_caption_hides(store):
    table = Table.of(stored_table(store, own_rules(), events).results, None)
    assert [line[-1] for line in grid(table)[1:]] == ["45.0", "55.0", "35.0"]
    assert cells_frame([table]).groupby("row")["selection"].first().to_dict() == {
        "Plain": "last",
        "Best": "oracle",
        "Val": "source-val",
    }
    display = paper_view(table)
    assert "Selection: last step; for Best, oracle," in display.text_below
    assert not any(shown.rank for line in display.panels[0].rows for shown in line)


def test_a_rule_that_is_asked_for_holds_for_every_row(store):
    table = Table.of(stored_table(store, own_rules(), events).results, "last")
    assert [line[-1] for line in grid(table)[1:]] == ["45.0"] * 3
    assert "oracle" not in words(table)


def test_a_row_cannot_have_a_rule_that_needs_further_runs():
    with pytest.raises(InputError, match="rule of a row"):
        make_plan([{"benchmark": "demo", "rows": {"ERM": {"method": "erm", "select": "leave-one-out"}}}])


def test_the_oracles_gain_is_shown(store, plan):
    assert texts(selection_rules_view(stored_table(store, plan, events)).panels[0])[1] == [
        "ERM",
        "Avg",
        "45.0",
        "35.0",
        "55.0",
        "+10.0",
    ]


def test_a_late_target_serves_no_rule_that_needs_its_curve(store, plan):
    honest = stored_table(store, plan, lambda run: events(run, ["accuracy/noisy"]), "source-val")
    assert grid(honest)[1][1:] == ["20.0", "30.0", "40.0", "not applicable", "not applicable"]
    assert "scored only at the last step" in words(honest)
    assert set(grid(type(honest)(honest.results, "oracle"))[1][1:]) == {"not applicable"}


def test_cifars_clean_test_set_selects_nothing(store):
    scores = {"accuracy/clean": 90.0, "accuracy/corrupted": 70.0}
    plan = make_plan(["pden-cifar"], seeds=1, only=["row=ERM"])
    table = stored_table(store, plan, lambda run: Finished(1, scores), "source-val")
    assert grid(table)[1][-1] == "not applicable"
    assert "there is no source validation set" in words(table)


def test_the_oracle_takes_the_lowest_error(store):
    plan = make_plan(["table-08"], seeds=1, only=["row=CPerb"])
    outcome = [
        Progress(1, 3, {"mCE/imagenet-c": 90}),
        Progress(2, 3, {"mCE/imagenet-c": 70}),
        Finished(3, {"mCE/imagenet-c": 80}),
    ]
    assert grid(stored_table(store, plan, lambda run: outcome, "oracle"))[-1][1] == "70.0"


def test_an_unknown_rule_is_refused_before_training(command):
    done = command("run", "demo", "--select", "best")
    assert (done.returncode, "source-val" in done.stderr) == (2, True)
