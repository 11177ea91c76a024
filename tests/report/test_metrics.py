"""A benchmark's own metrics, and what a layout says of its columns and rows."""

import json
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from sdgbench.orchestrator.benchmarks.demo import Demo
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import Metric
from sdgbench.orchestrator.layout.labels import PlotPoint
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.figures import scores
from sdgbench.orchestrator.report.formats.text import markdown
from sdgbench.orchestrator.report.marginals import Grid
from sdgbench.orchestrator.report.views.best_settings import best_settings_view
from sdgbench.orchestrator.report.views.paper import paper_view
from sdgbench.orchestrator.tracking import upgrade
from sdgbench.orchestrator.training.events import Finished, Progress
from tests import miniature
from tests.report.support import grid, stored_table, unstored_table, words

RATES = {"benchmark": "demo", "method": "erm", "grid": {"lr": [0.1, 0.2]}}
ERROR = Metric("error", higher_is_better=False)


def test_the_lowest_error_is_bold_and_is_picked_by_validation(monkeypatch):
    monkeypatch.setattr(Demo, "metrics", [ERROR])
    rows = {"benchmark": "demo", "method": "erm", "rows": {"Fast": {"lr": 0.2}, "Slow": {"lr": 0.1}}}
    plain, table = (
        unstored_table(make_plan([sweep]), lambda run: 100 * run.spec.recipe.settings["lr"]) for sweep in (rows, RATES)
    )
    assert "| Slow | **10.0 ± 0.0** ↓10.0 |" in " ".join(markdown(paper_view(plain)).split())
    assert "picks lr=0.1, which scores 10.0" in best_settings_view(Grid(table)).caption
    assert "Error (%) on each target domain" in words(table)


@pytest.mark.parametrize(
    ("metric", "key", "rule", "shown"),
    [
        (ERROR, "error", "source-val", "40.0"),
        (ERROR, "error", "oracle", "30.0"),
        (Metric("top_5"), "top_5", "source-val", "30.0"),
        (Metric("top_5"), "top_5", "oracle", "60.0"),
    ],
)
def test_a_step_is_selected_in_its_metrics_direction(store, monkeypatch, metric, key, rule, shown):
    def at(validation, target):
        targets = {f"{key}/{name}": target for name in ("colour", "faded", "shadow", "noisy")}
        return targets | {f"{key}/source_val": validation}

    monkeypatch.setattr(Demo, "metrics", [metric])
    events = [Progress(1, 4, at(9, 30)), Progress(2, 4, at(1, 40)), Progress(3, 4, at(5, 60))]
    plan = make_plan(["demo"], seeds=1, only=["row=ERM"])
    table = stored_table(store, plan, lambda run: [*events, Finished(4, at(5, 50))], rule)
    assert store.layouts() == [table.layout]
    assert grid(table)[1][-1] == shown


@pytest.mark.parametrize(("sample", "stored"), [(None, "top_5/colour"), (20, "top_5_20/colour")])
def test_a_number_in_a_metrics_name_stays_in_it(monkeypatch, sample, stored):
    monkeypatch.setattr(Demo, "metrics", [Metric("top_5")])
    plan = make_plan([RATES | {"eval_images": sample}])
    assert stored in [evaluation.key for evaluation in plan.runs[0].evaluations]
    assert scores.score_label(unstored_table(plan, lambda run: 50), "Avg") == "Avg top_5 (%)"


@pytest.mark.parametrize("metrics", [("error",), None, {"error": min}])
def test_metrics_of_another_type_are_refused(monkeypatch, metrics):
    monkeypatch.setattr(Demo, "metrics", metrics)
    with pytest.raises(InputError, match="the metrics of demo must be Metrics"):
        make_plan([RATES])


def test_a_score_that_the_metrics_do_not_list_is_refused(monkeypatch):
    columns = Demo().columns(list(Demo.sources))
    renamed = [column._replace(scores=dict.fromkeys(Demo.sources, ("error/colour",))) for column in columns]
    monkeypatch.setattr(Demo, "columns", lambda self, sources: renamed)
    with pytest.raises(InputError, match=r'Add `Metric\("error", higher_is_better=\.\.\.\)` to the `metrics`'):
        make_plan([RATES])


def test_a_domain_whose_name_ends_with_avg_is_no_average(tmp_path):
    for name in ("Day Avg/owl", "Day Avg/tit", "Night/owl", "Night/tit"):
        miniature.image(tmp_path / name / "0.png")
    plan = make_plan([{"benchmark": {"name": "folder", "path": str(tmp_path)}, "method": "erm"}])
    assert unstored_table(plan, lambda run: 50).summary_columns == ["Avg"]


@pytest.mark.parametrize(
    ("stated", "ticks"),
    [
        ({"grid": {"routes": [["O", "I"], ["O", "F"], ["O", "I", "F"]]}}, ["O+I", "O+F", "O+I+F"]),
        ({"grid": {"feature": [["dsu"], ["dsu", "mixpatch"]]}}, ["dsu", "dsu+mixpatch"]),
        ({"grid": {"lambda": [1, 5], "lr": [0.1]}}, ["1", "5"]),
        ({"rows": {"routes O+I": {"routes": ["O", "I"]}, "routes O+F": {"routes": ["O", "F"]}}}, ["O+I", "O+F"]),
    ],
)
def test_a_line_has_a_point_for_each_value(stated, ticks):
    plan = make_plan([{"benchmark": "demo", "method": "cperb", "figure": "lines"} | stated], seeds=1)
    place = {run.spec.id: number for number, run in enumerate(plan.runs)}
    (ax,) = scores.lines(unstored_table(plan, lambda run: place[run.spec.id]), "Avg")[0].axes
    assert [label.get_text() for label in ax.get_xticklabels()] == ticks
    assert [list(line[0].get_ydata()) for line in ax.containers] == [list(range(len(ticks)))]


def test_what_follows_a_list_in_a_rows_name_is_its_line():
    rows = {"routes O+I+cons": {"routes": ["O", "I"]}}
    (layout,) = make_plan([{"benchmark": "demo", "method": "cperb", "rows": rows}]).layouts
    assert layout.plot_points == {"routes O+I+cons": PlotPoint("routes", "O+I", "+cons")}


def test_a_sweep_states_its_own_ticks():
    rows = {"Base": {}, "Base+long": {"steps": 9}, "Base+fast+long": {"steps": 9, "lr": 0.5}, "Other": {"lr": 0.2}}
    sweep = {"benchmark": "demo", "method": "erm", "rows": rows, "ticks": {"fast": "Fast", "long": "Longer"}}
    view = paper_view(unstored_table(make_plan([sweep], seeds=1), lambda run: 50))
    (panel,) = view.panels
    assert [heading.text for heading in panel.headings[1:3]] == ["Fast", "Longer"]
    assert [[cell.text for cell in row[1:3]] for row in panel.rows] == [["-", "-"], ["-", "✓"], ["✓", "✓"], ["", ""]]
    assert "Ticks show what a row adds to Base." in markdown(view)


def test_a_sweep_that_extends_an_ablation_keeps_its_ticks():
    sweep = {"extends": "table-02", "table": {"decimals": 2}}
    (layout,) = make_plan([sweep], scale="smoke", seeds=1, only=["row=O+I+F+cons"]).layouts
    assert (layout.components["O+I+F+cons"], layout.ticks["cons"]) == (["O", "I", "F", "cons"], "Cons.")


@pytest.mark.parametrize(
    "sweep", ["table-03", "table-07", "table-08", "figure-06", "pden-few-shot", "pden-sensitivity", "pden-synthia"]
)
def test_a_layout_of_format_1_is_filled_in_as_if_planned_now(sweep):
    (layout,) = make_plan([sweep], scale="smoke", seeds=1).layouts
    stored = json.loads(TypeAdapter(Layout).dump_json(layout))
    for added in ("cited_table", "columns", "keys", "plot_points", "components", "ticks", "images"):
        del stored[added]
    read = upgrade.layout(TypeAdapter(Layout).validate_json(json.dumps(stored)))
    assert replace(read, keys={}) == replace(layout, keys={})
    assert read.keys
    assert read.keys.items() <= layout.keys.items()
