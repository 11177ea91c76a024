import pytest

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.figures.effects import grid_figures
from sdgbench.orchestrator.report.formats.latex import latex
from sdgbench.orchestrator.report.formats.text import texts
from sdgbench.orchestrator.report.marginals import Grid
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.best_settings import best_settings_view, effects_view
from sdgbench.orchestrator.report.views.paper import paper_view
from sdgbench.orchestrator.training.events import Finished, Progress
from tests.report.support import compiled, needs_latex, stored_table, unstored_table
from tests.support import record_launch

GRID = """
    benchmark: pacs
    method: cperb
    source: photo
    grid: {split: [p4-equal, p9-equal], lambda: [1, 5], position: [layer1, layer4]}
"""


def additive(run):
    settings = run.spec.parameters()
    return 40 + settings["lambda"] + 2 * (settings["split"] == "p9-equal") - 10 * (settings["position"] == "layer4")


def test_a_point_that_cannot_exist_favours_no_value(sweep_file):
    # At small scale nine patches do not fit layer4. A plain mean would give p9 a lead of 7, where it has 2.
    grid = Grid(unstored_table(make_plan([sweep_file(GRID)], scale="small"), additive))
    assert [line[:2] + line[4:] for line in texts(effects_view(grid).panels[0])[1:]] == [
        ["split", "p4-equal", "43.0", "-1.0", "2"],
        ["", "p9-equal", "45.0", "+1.0", "2"],
        ["lambda", "1", "38.3", "-2.0", "3"],
        ["", "5", "42.3", "+2.0", "3"],
        ["position", "layer1", "43.0", "+5.0", "2"],
        ["", "layer4", "33.0", "-5.0", "2"],
    ]
    assert grid.margin("Photo", "split", "position").means == pytest.approx(
        {("p4-equal", "layer1"): 43, ("p4-equal", "layer4"): 33, ("p9-equal", "layer1"): 45}
    )


def test_a_seed_that_one_point_lacks_favours_no_value():
    def score(run):
        rate = run.spec.recipe.settings["lr"]
        return None if rate == 2 and run.spec.seed else rate + 10 * run.spec.seed

    plan = make_plan({"benchmark": "pacs", "method": "erm", "source": "photo", "grid": {"lr": [1, 2]}}, seeds=3)
    assert Grid(unstored_table(plan, score)).margin("Photo", "lr").means == {("1",): 1, ("2",): 2}


def test_only_an_oracle_ranks_the_best_settings_by_the_targets(store, sweep_file):
    def outcome(run):
        return Finished(
            1, {e.key: 100 - additive(run) if e.domain == "source_val" else additive(run) for e in run.evaluations}
        )

    results = stored_table(store, make_plan([sweep_file(GRID)], scale="small"), outcome).results
    display = best_settings_view(Grid(Table.of(results, None)))
    assert texts(display.panels[0])[1] == ["p4-equal", "1", "layer4", "31.0", "69.0"]
    assert "ranked by source validation" in display.caption
    assert texts(effects_view(Grid(Table.of(results, None))).panels[0])[:2] == [
        ["Axis", "Value", "Source validation", "Effect", "Photo", "Effect", "Settings"],
        ["split", "p4-equal", "57.0", "+1.0", "43.0", "-1.0", "2"],
    ]
    for _, figure, _ in grid_figures(Grid(Table.of(results, None))):
        labels = [ax.get_ylabel() for ax in figure.axes if "%" in ax.get_ylabel()]
        assert labels == ["Source validation (%), Photo", "Target accuracy (%), from Photo"]
    # One row under an oracle does not let the targets rank the others.
    mixed = Table(results, "last", {"split=p4-equal, lambda=5, position=layer1": "oracle"})
    assert mixed.ranked("Photo")[0].mean == 31

    display = best_settings_view(Grid(Table.of(results, "oracle")))
    assert texts(display.panels[0])[:2] == [
        ["split", "lambda", "position", "Photo", "Source validation"],
        ["p9-equal", "5", "layer1", "47.0", "53.0"],
    ]
    assert "picked on target accuracy" in display.caption
    assert "picks split=p4-equal, lambda=1, position=layer4, which scores 31.0" in display.caption


@pytest.mark.parametrize("rule", ["last", "source-val", "oracle"])
def test_the_pick_by_validation_owes_nothing_to_the_targets(store, sweep_file, rule):
    # Validation and target at two steps. At the oracle's steps, validation would favour lambda 5.
    curves = {1: [(70, 60), (95, 40)], 5: [(80, 45), (90, 50)]}

    def outcome(run):
        early, late = (
            {e.key: validation if e.domain == "source_val" else target for e in run.evaluations}
            for validation, target in curves[run.spec.parameters()["lambda"]]
        )
        return [Progress(1, 2, early), Finished(2, late)]

    plan = make_plan([sweep_file("benchmark: pacs\nmethod: cperb\nsource: photo\ngrid: {lambda: [5, 1]}")])
    assert (
        "picks lambda=1, which scores 40.0"
        in best_settings_view(Grid(stored_table(store, plan, outcome, rule))).caption
    )


def test_a_stage_is_picked_by_its_own_validation_score(store, sweep_file):
    def outcome(run):
        return Finished(1, {e.key: {1: 90, 2: 99, None: 80}[e.stage] for e in run.evaluations})

    plan = make_plan([sweep_file("benchmark: digits\nmethod: pden\ngenerators: 3\ngrid: {stage: [1, 2, none]}")])
    assert "picks stage=2," in best_settings_view(Grid(stored_table(store, plan, outcome))).caption


def test_a_lower_error_is_better_at_a_stage_too(store, sweep_file):
    rows = "rows: {Second: {stage: 2}, First: {stage: 1}}"
    plan = make_plan([sweep_file("benchmark: imagenet\nmethod: pden\ngenerators: 3\n" + rows)])
    table = stored_table(store, plan, lambda run: Finished(1, {e.key: 10 * (e.stage or 3) for e in run.evaluations}))
    assert [cell.mean for cell in table.ranked("ImageNet-C mCE")] == [10, 20]


def test_a_grid_gets_its_plots_and_a_later_report_leaves_none_behind(store, sweep_file, command, tmp_path):
    path = sweep_file(f"{GRID}    scale: small")
    record_launch(store, make_plan([path]), additive)
    assert command("report", "mine", "--store", store.folder, "--out", "out").returncode == 0
    names = ["effects", "split-by-lambda", "split-by-position", "lambda-by-position"]
    assert {p.name for p in (tmp_path / "out/figures/mine").iterdir()} == {
        f"{n}.{s}" for n in names for s in ("pdf", "png", "txt")
    }
    assert (tmp_path / "out/index.html").read_text().count("data:image/png") == 4
    sweep_file(f"{GRID}    scale: small\n    lr: 0.5")
    assert command("report", path, "--store", store.folder, "--out", "out").returncode == 0
    assert not [*tmp_path.glob("out/figures/mine/*"), *tmp_path.glob("out/best/*")]


@needs_latex
def test_a_long_grid_with_long_labels_loses_no_row_to_the_pages_edge(sweep_file, tmp_path):
    axes = "{weight_decay: [0.001, 0.002, 0.003], label_smoothing: [0, 0.1, 0.2], "
    axes += "head_lr_factor: [1, 2, 3], mixpatch.shuffle: [true, false]}"
    table = unstored_table(
        make_plan([sweep_file(f"benchmark: pacs\nmethod: cperb\nsource: photo\ngrid: {axes}")]), additive
    )
    (tmp_path / "grid.tex").write_text(latex(paper_view(table)))
    assert compiled(tmp_path, [tmp_path / "grid.tex"]).count("45.0") == 54
