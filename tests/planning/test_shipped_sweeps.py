import pytest

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.sweep import published
from sdgbench.orchestrator.planning.sweep.loading import load
from sdgbench.orchestrator.planning.sweep.names import shipped, shipped_tables


def ids(sweep, row):
    return {run.spec.id for run in make_plan([sweep], only=[f"row={row}"]).runs}


@pytest.mark.parametrize(
    ("sweeps", "runs"),
    [
        (["table-02", "table-04", "table-05", "table-12"], 108),
        (["full-grid"], 4 * 8 * 6 * 6),
        (["table-01"], 4 * 15),
        (["paper"], 108 + 4 * 13 + 24 + 24 + 8 + 3 + 12 + 6 + 12),
        (["table-03", "figure-05"], 24 + 2 * 7),
        (["pden-sensitivity"], 1 + 6 + 5 + 5),
        (["pden-digits", "pden-few-shot"], 14 + 2 * 4),
        (["figure-06"], 4 * (1 + 2 * 4 * 2)),
        (["figure-08"], 4 * (6 + 6 - 1)),
    ],
)
def test_distinct_runs_for_one_seed(sweeps, runs):
    assert len({run.spec.id for run in make_plan(sweeps, seeds=1).runs}) == runs


def test_the_full_cperb_row_and_erm_are_each_trained_once():
    cperb = ids("table-01", "CPerb")
    assert len(cperb) == 12
    assert cperb == ids("table-02", "O+I+IF+F+cons") == ids("table-04", "CPerb (MixPatch)")
    assert cperb == ids("table-05", "P2-UD-random") == ids("table-12", "CPerb (shuffling)")
    assert ids("table-01", "ERM") == ids("table-02", "O")


@pytest.mark.parametrize("name", [name for name in shipped() if name.startswith("table-")])
def test_rows_and_columns_are_the_papers(name):
    paper = published.tables()[load(name).published]
    columns = next(iter(paper.values()))
    cells = [(cell.row, cell.column, cell.published) for cell in make_plan([name]).layouts[0].cells]
    # For Pro-RandConv, Table VI prints only the average.
    assert cells == [(row, column, values.get(column)) for row, values in paper.items() for column in columns]


def test_each_row_trains_what_its_name_says():
    for run in make_plan(["table-02", "table-04", "table-05", "figure-06"], seeds=1, only=["source=photo"]).runs:
        settings = run.spec.parameters()
        routes = settings.get("routes", "O").split("+")
        for sweep, row in run.rows:
            if sweep in ("table-02", "figure-06"):
                assert settings.get("lambda", 0) == (5 if row.endswith("+cons") else 0)
            if sweep == "table-02":
                assert sorted(routes) == sorted(row.removesuffix("+cons").split("+"))
            elif sweep == "table-05":
                assert settings["split"] == row.lower()
            elif sweep == "table-04" and row != "ERM":
                assert settings["feature"] == row.lower().partition("(")[2].rstrip(")")
            elif row != "ERM":
                assert routes == ["O"] + ["I" if "MulMs" in row else "F"] * int(row[6])


@pytest.mark.parametrize("scale", ["paper", "medium"])
def test_the_pacs_tables_default_to_the_runs_that_chose_their_recipe_and_strong_view(scale):
    def ids(sweep, rows, *overrides):
        plan = make_plan([sweep], scale=scale, seeds=1, only=[f"row={rows}", "source=photo"], overrides=overrides)
        return [run.spec.id for run in plan.runs]

    assert ids("table-01", "ERM,CPerb") == ids("reproduce-pacs", "ERM,CPerb with RandAugment")
    assert ids("table-01", "CPerb", "strong_view=colour") == ids("reproduce-pacs", "CPerb")


def test_the_paper_scale_is_the_default_and_has_dassls_recipe_on_pacs():
    (run,) = make_plan(["table-01"], only=["row=CPerb", "source=photo", "seed=0"]).runs
    expected = {"image_size": 224, "batch_size": 64, "epochs": 50, "lr": 0.001, "weight_decay": 5e-4}
    expected |= {"crop_area": 1, "recipe.translation": 0.5, "strong_view": "both"}
    expected |= {"schedule": "cosine", "lambda": 5, "position": "layer2", "weights": "microsoft/resnet-18"}
    assert run.spec.parameters().items() >= expected.items()


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("table-03", {"backbone": "wideresnet", "depth": 40, "width": 2, "lr": 0.1, "epochs": 100, "nesterov": True}),
        ("pden-cifar", {"backbone": "wideresnet", "depth": 16, "width": 4}),
        ("table-06", {"weights": "timm/resnet50.tv_in1k", "lr": 0.001, "batch_size": 64}),
        ("table-07", {"backbone": "osnet", "image_size": 256, "epochs": 60, "label_smoothing": 0.1, "seed": 4}),
        ("table-08", {"backbone": "resnet50", "weights": None, "epochs": 105, "batch_size": 256}),
        ("table-09", {"backbone": "vit", "lr": 0.001, "batch_size": 64}),
        ("table-10", {"backbone": "resnet18", "source": "real", "epochs": 30}),
        ("table-11", {"backbone": "resnet50", "epochs": 30}),
    ],
)
def test_the_other_tables_recipes(table, expected):
    assert make_plan([table]).runs[-1].spec.parameters().items() >= expected.items()
    for scale in ("small", "smoke"):
        assert not any(cell.impossible for cell in make_plan([table], scale=scale).layouts[0].cells)


def test_seed_0_of_every_cell_comes_first():
    assert [run.spec.seed for run in make_plan(["table-05", "table-12"]).runs] == [0] * 40 + [1] * 40 + [2] * 40


@pytest.mark.parametrize(
    ("sweep", "scale", "kept"), [("table-01", "small", True), ("table-01", "smoke", False), ("full-grid", None, False)]
)
def test_weights_are_kept_for_tables_only(sweep, scale, kept):
    assert {run.keep_weights for run in make_plan([sweep], scale=scale).runs} == {kept}


def test_nine_patches_on_a_2_by_2_map_are_not_applicable():
    plan = make_plan(["full-grid"], scale="small")
    assert len(plan.runs) == 1152 - 4 * 2 * 6
    rows = {cell.row for cell in plan.layouts[0].cells if cell.impossible}
    assert len(rows) == 12
    assert all("p9" in row and "layer4" in row for row in rows)


def test_only_what_cannot_be_built_is_cited_and_guesses_are_marked():
    cells = [cell for layout in make_plan(["paper"], seeds=1).layouts for cell in layout.cells]
    assert {c.row for c in cells if c.cited} == {"DSU w/ MAD", "MSAM+RSW", "CADA", "FACT-DE", "SimDE", "SODG-NET"}
    adapted = {cell.row for cell in cells if cell.adaptation}
    assert adapted >= {"RSC w/ ASR", "Pro-RandConv", "UniMatch", "ABA", "ASA"}
    assert adapted.isdisjoint({"ERM", "CPerb", "RSC"})


@pytest.mark.parametrize("scale", ["paper", "small", "smoke"])
def test_every_row_of_pdens_sweeps_can_exist_and_is_an_adaptation_outside_digits(scale):
    for layout in make_plan([name for name in shipped() if "pden" in name], scale=scale, seeds=1).layouts:
        assert not any(cell.impossible or cell.published for cell in layout.cells)
        adapted = {cell.adaptation for cell in layout.cells if cell.row.startswith(("PDEN", "K=", "STN"))}
        assert adapted == {"digits" not in layout.domains}


@pytest.mark.parametrize("sweep", [*shipped_tables(), "pden-digits", "pden-synthia"])
def test_medium_keeps_the_papers_batch_and_schedule_and_is_shorter(sweep):
    keys = "batch_size", "accumulate", "lr", "schedule", "drops"
    papers, mediums = (make_plan([sweep], scale=scale, seeds=1).runs for scale in ("paper", "medium"))
    for paper, medium in zip(papers, mediums, strict=True):
        kept = [{key: run.spec.recipe.settings.get(key) for key in keys} for run in (paper, medium)]
        assert kept[0] == kept[1]
        assert medium.core_seconds < paper.core_seconds / 2
