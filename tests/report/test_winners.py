"""What each rule chooses among a search's candidates, on made-up curves."""

from dataclasses import replace
from shutil import copytree
from statistics import pstdev

import pytest

import sdgbench
from sdgbench.orchestrator.benchmarks.pacs import PACS
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.formats.text import texts
from sdgbench.orchestrator.report.marginals import Grid
from sdgbench.orchestrator.report.model_selection import Results
from sdgbench.orchestrator.report.sweep_report import compose
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.best_settings import best_settings_view
from sdgbench.orchestrator.report.views.domainbed import domainbed_view
from sdgbench.orchestrator.report.views.paper import paper_view
from sdgbench.orchestrator.report.views.targets import targets_view
from sdgbench.orchestrator.report.views.winners import winners_view
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Diverged, Failed, Finished, Progress, Stopped
from tests.report.support import stored_table, unstored_table, words
from tests.support import record_launch

SEARCH = {
    "benchmark": "pacs",
    "source": "photo",
    "seeds": 1,
    "rows": {"ERM": {"method": "erm", "search": {"draws": 3}}},
}
DOMAINBED = SEARCH | {"protocol": "domainbed", "source": "art_painting+cartoon+photo", "steps": 700}


def draw(run):
    return int(run.detail.removeprefix("draw ").partition(",")[0]) if "draw" in run.detail else 0


def curves(run, steps, by_domain):
    """`by_domain` has a value for each step, and `targets` stands for the domains that it lacks."""
    scores = [
        {e.key: by_domain.get(e.domain, by_domain.get("targets"))[n] for e in run.evaluations}
        for n in range(len(steps))
    ]
    return [
        *(Progress(step, steps[-1], each) for step, each in zip(steps[:-1], scores, strict=False)),
        Finished(steps[-1], scores[-1]),
    ]


def shown(table, rule):
    (cell,) = replace(table, rule=rule).cells
    return cell.mean if cell.state == "measured" else cell.state


OWN = [
    {"source_val": [90, 80], "targets": [10, 11], "source_val.augmented": [0, 50]},
    {"source_val": [70, 85], "targets": [20, 21], "source_val.augmented": [0, 40]},
    {"source_val": [60, 85], "targets": [35, 31], "source_val.augmented": [0, 60]},
]


def test_each_rule_chooses_by_its_own_scores_and_the_view_says_what(store):
    table = stored_table(
        store, make_plan(SEARCH, select="augmented-val"), lambda run: curves(run, [5, 10], OWN[draw(run)])
    )
    assert [shown(table, rule) for rule in ("last", "source-val", "augmented-val", "oracle")] == [21, 10, 31, 35]
    assert "chosen among 3 candidates" in words(table)
    summary, chosen = map(texts, winners_view(table).panels)
    assert summary[1] == ["ERM", "Photo", "11.0", "21.0", "21.0", "35.0", "+14.0"]
    rate = table.results.records[table.cells[0].run_ids[0]].spec.recipe.settings["lr"]
    assert chosen[1][3].startswith(f"recipe.lr={rate}, recipe.weight_decay=")
    assert chosen[1][4:8] == ["1", "10", "85.0", "21.0"]
    assert "winners" in [view.view for view in compose(table).views]


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ({2: []}, "missing"),
        ({2: [Failed("no memory", "")]}, "missing"),
        ({1: [Diverged(3)]}, 31),
        ({1: "stopped", 2: "stopped"}, 11),
        ({0: "stopped", 1: [Diverged(3)], 2: [Diverged(3)]}, "diverged"),
    ],
)
def test_a_cell_waits_until_all_its_candidates_have_ended(store, ends, expected):
    def outcome(run):
        told = ends.get(draw(run), curves(run, [5, 10], OWN[draw(run)]))
        return Stopped(1, 1, {group.key: 5.0 for group in run.groups}) if told == "stopped" else told

    table = stored_table(store, make_plan(SEARCH, overrides=["search.early_stopping=true"]), outcome)
    assert shown(table, "last") == expected
    assert ("no memory" in words(table)) == any(isinstance(each, Failed) for each in ends.get(2, []))


def test_the_winners_give_the_values_of_draw_0_and_a_row_that_has_none(store):
    def outcome(run):
        scores = {"source_val": [90 - draw(run)], "targets": [10]}
        return curves(run, [10], scores) if run.spec.method.name == "erm" else Diverged(3)

    search = {"draws": 2, "space": {"lr": {"factor": 10}}}
    rows = {"ERM": {"method": "erm"}, "DSU": {"method": "dsu"}}
    table = stored_table(store, make_plan(SEARCH | {"rows": rows, "search": search, "lr": 0.25}), outcome)
    summary, chosen = map(texts, winners_view(table).panels)
    assert summary[2] == ["DSU", "Photo", "N/A", "N/A", "N/A", "-"]
    assert chosen[1:] == [
        ["ERM", "Photo", "0", "lr=0.25", "0", "10", "90.0", "10.0", "0", "0"],
        ["DSU", "Photo", "0", "no winner", "-", "-", "-", "N/A", "0", "2"],
    ]
    validation = table.on_validation(table.rows["ERM"]["Photo"])
    assert list(validation.readings.values()) == [(10, 90)]


def test_domainbeds_three_rules(store):
    # The last step is past those that its table looked at, and would win under every rule.
    main = [
        {"source_val": [50, 80, 80, 99], "sketch": [1, 2, 3, 4], "sketch.out": [90, 90, 20, 99]},
        {"source_val": [50, 60, 70, 99], "sketch": [11, 12, 13, 14], "sketch.out": [10, 10, 30, 98]},
        {"source_val": [50, 60, 70, 99], "sketch": [21, 22, 23, 24], "sketch.out": [10, 10, 25, 97]},
    ]
    # Draw 2 has the best mean at its first step, though draw 0 has the best single scores.
    held_out = [
        {"art_painting": [95, 0, 0, 99], "cartoon": [0, 95, 0, 99], "photo": [0, 0, 95, 99]},
        {"targets": [30, 30, 30, 99]},
        {"targets": [40, 30, 30, 99]},
    ]

    def outcome(run):
        return curves(run, [1, 301, 601, 700], (main if len(run.spec.sources) == 3 else held_out)[draw(run)])

    table = stored_table(store, make_plan(DOMAINBED), outcome)
    assert [shown(table, rule) for rule in ("source-val", "oracle", "leave-one-out")] == [2, 13, "missing"]
    assert "--select leave-one-out" not in words(table)
    assert Table.of(table.results, None).rule == "source-val"
    table = stored_table(store, make_plan(DOMAINBED, select="leave-one-out"), outcome)
    assert shown(table, "leave-one-out") == 21


def test_the_error_is_given_both_ways_beside_the_published_cell():
    values = [70.0, 74.0, 81.0]
    plan = make_plan(DOMAINBED | {"seeds": 3}, overrides=["search.draws=1"])
    table = unstored_table(plan, lambda run: values[run.spec.seed])
    assert [line[1:] for line in texts(domainbed_view(table).panels[0])[1:]] == [
        ["Ours, ± their error", f"75.0 ± {pstdev(values) / 3**0.5:.1f}"],
        ["Ours, ± deviation", "75.0 ± 5.6"],
    ]
    flat = {
        run: {key: {1: value} for key, value in record.metrics.items()} for run, record in table.results.records.items()
    }
    vars(table.results)["curves"] = flat
    lines = texts(domainbed_view(replace(table, rule="source-val")).panels[0])
    assert [lines[1][1:], lines[4][1:]] == [["Published", "79.3 ± 1.0"], ["Difference", "-4.3"]]


def test_a_candidate_that_trains_on_the_groups_is_judged_on_those_that_its_folds_did_not_see(store):
    def outcome(run):
        fold, scores = run.spec.recipe.settings["augmented"], {each.key: 10 * draw(run) for each in run.evaluations}
        first, second = "arithmetic artistic blur color contrast", "convolutional edges geometric segmentation weather"
        for group in f"{first} {second}".split():
            is_seen = fold == "all" or group in {"first": first, "second": second}[fold]
            scores[f"accuracy/source_val.augmented/{group}"] = 40 * draw(run) if is_seen else [5, 6, 4][draw(run)]
        return Finished(10, scores)

    plan = make_plan(SEARCH | {"recipe.augmented": "all", "brightness": 0.1}, select="augmented-val")
    table = stored_table(store, plan, outcome, "augmented-val")
    assert shown(table, "augmented-val") == 10
    assert "optimistic for rows that train on changes like its own: ERM (color)" in words(table)


def test_candidates_may_be_readouts_of_one_run(store):
    row = {"method": "erm", "scoring.adapt": "edge-maps", "grid": {"edge-maps.image_weight": [0, 0.5, 1]}}
    plan = make_plan(SEARCH | {"rows": {"ERM": row}})

    def outcome(run):
        values = {"0.0": (70, 1), "0.5": (90, 2), "1.0": (80, 3)}
        return Finished(
            10, {e.key: values[e.adapter.settings[-4:-1]][e.domain != "source_val"] for e in run.evaluations}
        )

    table = stored_table(store, plan, outcome)
    assert (len(plan.runs), shown(table, "last"), shown(table, "oracle")) == (1, 2, 3)
    assert table.label("ERM") == "ERM"  # it saw no batch of a target


def test_a_grid_is_ranked_by_targets_only_under_an_oracle(store):
    plan = make_plan({"benchmark": "pacs", "source": "photo", "method": "erm", "grid": {"lr": [1, 2, 3]}})
    stored = stored_table(store, plan, lambda run: curves(run, [5, 10], OWN[int(run.spec.recipe.settings["lr"]) - 1]))
    results = Results(stored.layout, read_records(store), store)

    def ranking(rule):
        table = Table.of(results, rule)
        is_bold = any(cell.rank for row in paper_view(table).panels[0].rows for cell in row)
        return [line[0] for line in texts(best_settings_view(Grid(table)).panels[0])[1:]], is_bold

    assert ranking("oracle") == (["3", "2", "1"], True)
    assert ranking(None) == ranking("last") == (["2", "3", "1"], False)
    assert ranking("source-val") == (["1", "2", "3"], False)


def test_each_seed_shows_the_targets_of_its_own_winners_readout():
    plan = make_plan(
        SEARCH | {"seeds": 2, "rows": {"ERM": {"method": "erm", "grid": {"scoring.average": ["none", "ema"]}}}}
    )
    table = unstored_table(plan, lambda run: 0)
    for run in plan.runs:
        for each in run.evaluations:
            wins = bool(each.average) == bool(run.spec.seed)
            table.results.records[run.spec.id].metrics[each.key] = (
                90 * wins if each.is_of_sources else 70 if each.average else 40
            )
    assert texts(targets_view(table).panels[0])[1][2:] == ["55.0 ± 21.2"] * 4


def test_points_without_a_validation_score_are_not_ranked():
    plan = make_plan({"benchmark": "cifar10", "method": "erm", "grid": {"lr": [1, 2]}})
    table = unstored_table(plan, lambda run: 5)
    for record in table.results.records.values():
        record.metrics.update(dict.fromkeys(table.layout.keys, record.spec.recipe.settings["lr"]))
    assert table.ranked(table.summary_columns[0]) == []
    assert "are not ranked. Only --select oracle" in words(table)


def test_the_caption_counts_the_candidates_that_differ():
    rows, search = {"A": {"method": "erm"}, "B": {"method": "cperb"}}, {"draws": 3, "space": {"lambda": {"factor": 5}}}
    text = make_plan(SEARCH | {"rows": rows, "search": search}).layouts[0].description
    assert "A: chosen among 1 candidate for each source and seed. B: chosen among 3 candidates" in text


def test_no_option_changes_which_runs_are_stopped():
    stopping = SEARCH | {"search": {"early_stopping": True}}
    plain, by_option = (make_plan(stopping, select=rule).runs[0].groups for rule in (None, "augmented-val"))
    by_file = make_plan(stopping | {"select": "augmented-val"}, select="last")
    assert plain == by_option
    assert [group.validation.domain for group in by_file.runs[0].groups] == ["source_val.augmented"]
    assert by_file.layouts[0].variant != make_plan(stopping).layouts[0].variant


@pytest.mark.slow
def test_a_stop_stands_after_a_merge_with_the_whole_run_and_prune_frees_every_candidate(store, empty_store, tmp_path):
    plan, other = (
        make_plan(SEARCH, overrides=["search.early_stopping=true"]),
        Store(copytree(empty_store, tmp_path / "other")),
    )

    def whole(run):
        return curves(run, [5, 10], OWN[draw(run)])

    record_launch(
        store, plan, lambda run: Stopped(1, 1, {g.key: 5.0 for g in run.groups}) if draw(run) == 0 else whole(run)
    )
    record_launch(other, plan, whole)
    for each in (store, other):
        each.pin_data("pacs", {name: PinnedDomain({}, []) for name in PACS.domains})
    sdgbench.merge([other.folder], store=store.folder)
    records = read_records(store)
    assert {record.state for record in records.values()} == {"finished"}
    table = Table(Results(plan.layouts[0], records, store), "source-val")
    assert shown(table, "source-val") == 21
    assert texts(winners_view(table).panels[0])[1][2] == "not applicable"

    for run in plan.runs:
        store.weights(run.spec.id).parent.mkdir(exist_ok=True)
        store.weights(run.spec.id).touch()
    assert len(sdgbench.prune("sweep", store=store.folder).runs) == 3
    lost = sdgbench.prune("sweep", keep_winners=True, select="source-val", yes=True, store=store.folder).runs
    winner = {run for cell in table.cells for run in cell.readings}
    assert (len(lost), {path.stem for path in store.weight_files()}) == (2, winner)
