"""Rows that start from the winners of a search, on made-up scores."""

import pytest
import yaml

import sdgbench
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.formats.tex_text import escaped
from sdgbench.orchestrator.training.events import Diverged, Finished
from tests.support import record_launch

SHARED = {"benchmark": "pacs", "source": ["photo", "sketch"], "seeds": 2}
SEARCHED = {"method": "mixup", "epochs": 7, "grid": {"lr": [0.1, 0.2, 0.3]}}
BEST = {("photo", 0): 0.1, ("photo", 1): 0.2, ("sketch", 0): 0.3, ("sketch", 1): 0.2}
BEST_ON_TARGETS = 0.3


def scores(run):
    rate = run.spec.recipe.settings["lr"]
    best = {True: BEST[run.spec.source, run.spec.seed], False: BEST_ON_TARGETS}
    return Finished(10, {e.key: 90 if rate == best[e.domain == "source_val"] else 10 for e in run.evaluations})


@pytest.fixture
def search(tmp_path):
    def write(row=SEARCHED, **more):
        (tmp_path / "main.yaml").write_text(yaml.safe_dump(SHARED | {"rows": {"Mine": row}} | more))
        return tmp_path / "main.yaml"

    return write


def ablation(main, **changes):
    return SHARED | {"name": "less", "rows": {"Less": {"settings_from": {"sweep": str(main), "row": "Mine"}} | changes}}


def rates(plan):
    return {(run.source, run.seed): run.settings["lr"] for run in plan.runs}


def test_each_cell_takes_its_own_winner_with_the_rows_changes(store, search):
    record_launch(store, make_plan(search()), scores)
    plan = sdgbench.plan(ablation(search(), method="erm")).in_store(store)
    assert rates(plan) == BEST
    assert {(run.settings["method"], run.settings["epochs"]) for run in plan.runs} == {("erm", 7)}
    assert "Less inherits a recipe: epochs=7." in plan.planned.layouts[0].description
    assert set(rates(sdgbench.plan(ablation(search(), lr=0.5)).in_store(store)).values()) == {0.5}


def test_without_changes_it_is_the_winners_run_also_for_drawn_settings(store, search):
    main = search({"method": "mixup", "search": {"draws": 4}})
    record_launch(store, make_plan(main), lambda run: 90 if "draw 2" in run.detail else 10)
    winners = {run.spec.id for run in make_plan(main, only=["draw=2"]).runs}
    assert {run.id for run in sdgbench.plan(ablation(main)).in_store(store).runs} == winners


@pytest.mark.parametrize("stated", [{"select": "oracle"}, {"row": SEARCHED | {"select": "oracle"}}])
def test_an_oracles_winner_is_marked(store, search, stated):
    record_launch(store, make_plan(search(**stated)), scores)
    sweep = ablation(search(**stated), method="erm")
    assert set(rates(sdgbench.plan(sweep).in_store(store)).values()) == {BEST_ON_TARGETS}
    text = sdgbench.report(sweep, store=store.folder).text
    assert "Less◊" in text
    assert "chosen by an oracle" in " ".join(text.split())
    assert r"\diamond" in escaped("◊")


def test_the_rule_of_the_ablation_does_not_choose_the_winner(store, search):
    record_launch(store, make_plan(search()), scores)
    assert rates(sdgbench.plan(ablation(search()), select="oracle").in_store(store)) == BEST


def test_an_axis_of_the_ablation_varies_around_the_winner(store, search):
    record_launch(store, make_plan(search()), scores)
    sweep = ablation(search()) | {"grid": {"batch_size": [4, 8]}}
    plan = sdgbench.plan(sweep, overrides=["batch_size=6,10"]).in_store(store)
    found = {((run.source, run.seed), run.settings["lr"], run.settings["batch_size"]) for run in plan.runs}
    assert found == {(cell, rate, size) for cell, rate in BEST.items() for size in (6, 10)}


def test_domainbeds_draws_differ_by_seed_and_so_do_their_ablations(store):
    rows = {"Mine": {"method": "coral", "search": {"draws": 3}}, "Less": {"settings_from": {"row": "Mine"}}}
    rows["Less"]["method"] = "erm"
    sweep = SHARED | {"protocol": "domainbed", "source": "art_painting+cartoon+photo", "rows": rows}
    record_launch(
        store,
        make_plan(sweep),
        lambda run: Finished(1, {e.key: 90 if "draw 1" in run.detail else 10 for e in run.evaluations}),
    )
    winners = rates(sdgbench.plan(sweep, only={"row": "Mine", "draw": 1}))
    assert len(set(winners.values())) == 2
    assert rates(sdgbench.plan(sweep, only={"row": "Less"}).in_store(store)) == winners


def test_a_report_drops_the_numbers_of_an_earlier_winner(store, search):
    record_launch(store, make_plan(search()), scores)
    sweep = ablation(search(), method="erm")
    record_launch(store, sdgbench.plan(sweep).in_store(store).planned, lambda run: 42)
    assert set(sdgbench.report("less", store=store.folder).cells["mean"]) == {42}

    search(SEARCHED | {"grid": {"lr": [0.1, 0.2, 0.3, 0.4]}})
    report = sdgbench.report("less", store=store.folder, out=store.folder.parent / "out")
    assert set(report.cells["state"]) == {"missing"}
    assert "the search of Mine in main has no winner" in " ".join(report.text.split())


def test_deleting_the_search_spares_the_runs_that_decide_an_ablations_settings(store, search):
    record_launch(store, make_plan(search()), scores)
    sweep = ablation(search(), method="erm") | {"seeds": 1}
    record_launch(store, sdgbench.plan(sweep).in_store(store).planned, lambda run: 42)
    assert {run.settings["method"] for run in sdgbench.status("less", store=store.folder)} == {"erm"}
    done = sdgbench.delete("main", yes=True, store=store.folder)
    assert (len(done.runs), len(done.spared)) == (6, 6)
    assert set(sdgbench.report("less", store=store.folder).cells["mean"]) == {42}
    assert len(sdgbench.delete(["main", "less"], store=store.folder).runs) == 8
    assert sdgbench.delete(list(done.spared), store=store.folder).runs.keys() == done.spared.keys()


def test_a_seed_without_a_winner_is_counted_as_lacking(store, search):
    record_launch(store, make_plan(search()), lambda run: Diverged(1) if run.spec.seed else scores(run))
    plan = sdgbench.plan(ablation(search())).in_store(store)
    assert {run.seed for run in plan.runs} == {0}
    assert plan.planned.awaited == [
        "Less: the search of Mine in main has no winner for Photo, seed 1 and 1 more, "
        "since all of its candidates diverged."
    ]
    assert "(1/2 seeds)" in sdgbench.report(plan, store=store.folder).text


def test_a_launch_before_the_search_says_what_to_train(store, search):
    with pytest.raises(InputError, match=r"no winner .* sdgbench run \S+main.yaml --scale paper --seeds 2"):
        sdgbench.run(ablation(search()), store=store.folder, executor="local")
    assert not list(store.folder.glob("launches/*.json"))


@pytest.mark.parametrize(
    ("main", "changes", "message"),
    [
        ({"rows": {"Mind": SEARCHED}}, {}, "Mind"),
        ({"source": "photo"}, {}, "main does not train on sketch"),
        ({"benchmark": "digits", "source": None}, {}, "main has another benchmark"),
        ({"grid": {"batch_size": [8, 16]}}, {}, "Mine has 2 lines in main"),
        ({}, {"search": {"draws": 2}}, "takes no search"),
        ({}, {"settings_from": "main.yaml"}, "write `settings_from"),
        ({}, {"settings_from": {"row": "Less"}}, "no row of less has settings of its own"),
        ({}, {"settings_from": {"sweep": "gone.yaml", "row": "Mine"}}, "gone.yaml"),
    ],
)
def test_what_cannot_be_inherited_is_refused(search, main, changes, message):
    file = search(**main)
    file.write_text(file.read_text().replace("source: null", ""))
    with pytest.raises(InputError, match=message):
        make_plan(ablation(file, **changes))


def test_one_launch_trains_a_search_its_ablation_and_the_winners_figure(store, tmp_path):
    rows = {"Mine": {"method": "mixup", "grid": {"lr": [1e-9, 0.05]}}, "Less": {"settings_from": {"row": "Mine"}}}
    rows["Less"]["method"] = "erm"
    sweep = {"benchmark": "demo", "scale": "smoke", "seeds": 1, "figure": "confusion", "rows": rows}
    result = sdgbench.run(sweep, store=store.folder, executor="local", cpus_per_trial=1)
    assert set(result.cells["state"]) == {"measured"}

    runs = sdgbench.load_runs(store.folder)
    (validation,) = [name for name in runs if "source_val" in name and name.startswith("accuracy")]
    winner = runs[runs.method == "mixup"].sort_values([validation, "lr"], ascending=[False, True]).iloc[0]
    assert list(runs[runs.method == "erm"].lr) == [winner.lr]
    figure = sdgbench.plan(sweep).in_store(store).planned.layouts[0].figure
    assert (figure.shown[0].run, figure.shown[0].chosen_by) == (winner.id, "last")
    assert sdgbench.report(sweep, store=store.folder, out=tmp_path / "out").messages == []
    assert list((tmp_path / "out").rglob("sweep*.pdf"))
