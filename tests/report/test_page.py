"""What the report page and the MLflow UI are given to show."""

import io
import re

import numpy as np

from sdgbench.orchestrator.layout.table import FigureLayout
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report import curves
from sdgbench.orchestrator.report.figures import exhibits
from sdgbench.orchestrator.report.figures.scores import bars
from sdgbench.orchestrator.report.formats.charts import charts
from sdgbench.orchestrator.report.formats.page import page
from sdgbench.orchestrator.report.formats.text import markdown
from sdgbench.orchestrator.report.sweep_report import compose, summary
from sdgbench.orchestrator.report.views.paper import paper_view
from sdgbench.orchestrator.tracking.mlflow import reader, ui
from sdgbench.orchestrator.tracking.mlflow.descriptions import DESCRIPTION
from sdgbench.orchestrator.training.events import Diverged, Finished, Progress, Stopped
from tests.report.support import stored_table, unstored_table
from tests.support import PAIR, client, free_port, record_launch


def test_curves_are_means_over_seeds_and_only_shown_runs_are_read(store, monkeypatch):
    def outcome(run):
        shift = 2 * run.spec.seed + 20 * (run.spec.method.name == "cperb")
        targets = {"accuracy/art_painting": 10 + shift, "accuracy/cartoon": 20 + shift, "accuracy/sketch": 60 + shift}
        halfway = {"loss/total": 3.0 + run.spec.seed, "accuracy/source_val": 50, "accuracy/sketch": 1}
        return [Progress(5, 10, halfway), Finished(10, targets | {"loss/total": 1.0, "accuracy/source_val": 100})]

    table = stored_table(store, make_plan([PAIR], seeds=2, only=["source=photo"]), outcome)
    found = curves.training_curves(table)
    assert found.rows["ERM"] == [
        curves.Line("loss", "Photo", {5: 3.5, 10: 1}),
        curves.Line("targets", "Photo", {10: 31}),  # at step 5 only one target was scored
        curves.Line("validation", "Photo", {5: 50, 10: 100}),
    ]
    _, scores = charts(found)["ERM"]
    halfway = (scores.x_ticks["0"] + scores.x_ticks["10"]) / 2
    assert scores.strokes[1].points == [(halfway, scores.y_ticks["50"]), (scores.x_ticks["10"], scores.y_ticks["100"])]

    read, read_curves = [], reader.read_curves
    monkeypatch.setattr(curves, "MOST_ROWS", 1)
    monkeypatch.setattr(reader, "read_curves", lambda s, runs, keys: read.extend(runs) or read_curves(s, runs, keys))
    found = curves.training_curves(table)
    assert (list(found.rows), found.remarks) == (["ERM"], ["These are the first 1 of 2 rows."])
    assert [record.spec.method.name for record in read] == ["erm"] * 2


def test_a_numbers_panel_is_headed_by_its_place_in_its_own_view(store):
    def outcome(run):
        return Finished(1, {each.key: 17.2 if each.domain == "source_val" else 40 for each in run.evaluations})

    plan = make_plan({"benchmark": "pacs", "method": "erm", "source": "photo", "grid": {"lr": [1, 2]}}, seeds=1)
    html = page([compose(stored_table(store, plan, outcome))], "")
    assert set(re.findall(r"<b>lr=1</b>, (.*)<br>", html)) == {
        "Photo: 40.0",
        "Source validation: 17.2",
        *(f"Photo, {column}: 40.0" for column in ("Target Art", "Target Cartoon", "Target Sketch", "Mean")),
        *(f"Photo, {column}: 40.0" for column in ("Last step", "Source-val", "Oracle")),
    }


def test_the_contents_and_the_caption_count_the_same_cells():
    table = unstored_table(make_plan(["table-01"]), lambda run: None)
    trained = 5 * sum(not row["Avg"].place.cited for row in table.rows.values())
    assert trained < len(table.cells)
    assert set(re.findall(r"of (\d+) cells", page([compose(table)], ""))) == {str(trained)}


def test_a_table_of_too_short_runs_shows_no_row_as_better():
    def shown(scale, benchmark="pacs"):
        rows = {"ERM": {"method": "erm"}, "CPerb": {"method": "cperb"}}
        plan = make_plan([{"benchmark": benchmark, "rows": rows}], scale=scale, seeds=3)
        table = unstored_table(plan, lambda run: (50 + run.spec.seed) * (run.spec.method.name == "cperb"))
        colours = {bar.get_facecolor() for bar in bars(table)[0].axes[0].patches}
        return "**" in markdown(paper_view(table)), "better" in summary(table), len(colours) > 1

    assert shown("medium") == shown("small", "demo") == (True, True, True)
    assert shown("small") == shown("smoke") == shown("smoke", "demo") == (False, False, False)


def test_a_class_without_images_is_marked_in_a_confusion_matrix():
    np.savez(buffer := io.BytesIO(), counts=np.array([[3, 1], [0, 0]]))
    run = exhibits.Found("ERM", "Art", {"Photo": buffer.getvalue()})
    figure, caption = exhibits.confusion(FigureLayout("confusion", None, [], ["a", "b"]), [run])
    assert [text.get_text() for text in figure.axes[0].texts] == ["75", "25", "no images"]
    assert figure.axes[0].images[0].get_array().mask.tolist() == [[False, False], [True, True]]
    assert "A grey row is a class with no images. Each other row sums to 100." in caption


def test_an_experiments_examples_are_what_its_runs_have(store):
    plan = make_plan(["demo"], scale="smoke", seeds=1, only=["row=ERM"])
    scores = dict.fromkeys(["loss/total", "accuracy_32/colour", "accuracy_32/target_mean"], 1.0)
    record_launch(store, plan, lambda run: Finished(4, scores))
    mlflow = client(store.folder)

    def check():
        text = mlflow.get_experiment("1").tags[DESCRIPTION]
        (run,) = mlflow.search_runs(["1"], re.search(r"``(.*)``", text)[1])
        assert "such as `accuracy_32/target_mean`" in text
        assert run.info.run_name == "ERM, plain, seed 0 (demo)"
        return text

    check()
    old = "To see one table's runs, search for ``tags.`sdgbench.table.table-02` != ''``."
    mlflow.set_experiment_tag("1", DESCRIPTION, f"{old} My own note.")
    ui.get_ready(store, free_port())
    assert check().endswith("My own note.")


def test_an_experiment_names_a_score_for_each_sample_that_its_runs_have(store):
    for seed, key in enumerate(["accuracy/target_mean", "accuracy_32/target_mean", "accuracy/target_mean"]):
        plan = make_plan(["demo"], overrides=[f"seed={seed}"], only=["row=ERM"])
        record_launch(store, plan, lambda run, key=key: Finished(4, {key: 1.0}))
    text = client(store.folder).get_experiment("1").tags[DESCRIPTION]
    assert "such as `accuracy/target_mean` or `accuracy_32/target_mean`. To see" in text


def test_the_name_of_a_run_that_did_not_train_to_its_end_says_so(store):
    plan = make_plan(["demo"], seeds=1, only=["row=ERM"])
    ends = [(Diverged(3), "[diverged by step 3] "), (Stopped(5, 1, {}), "[stopped at step 5] "), (Finished(9, {}), "")]
    for end, said in ends:
        record_launch(store, plan, lambda run, end=end: end)
        (run,) = client(store.folder).search_runs(["1"])
        assert run.info.run_name == f"{said}ERM, plain, seed 0 (demo)"
