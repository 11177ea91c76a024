"""Planning a search."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import METHODS
from sdgbench.orchestrator.registry.settings import declared
from tests.planning.support import PACS, spec_of


def specs(content, **options):
    return [run.spec for run in make_plan(PACS | content, **options).runs]


def rates(found):
    return [spec.recipe.settings["lr"] for spec in found]


@given(st.integers(1, 6), st.integers(0, 2**40))
def test_draw_0_is_the_row_itself_and_more_draws_keep_the_earlier(draws, seed):
    fewer, more = (specs({"method": "cperb", "search": {"draws": n, "seed": seed}}) for n in (draws, draws + 1))
    assert fewer == more[:-1]
    assert fewer[0].id == spec_of({"method": "cperb"}).id
    assert all(0.0001 <= rate <= 0.01 and rate == float(f"{rate:.3g}") for rate in rates(more))
    assert all(1 <= spec.method.settings["lambda"] <= 25 for spec in more)


def test_every_rival_gets_the_same_rates_and_another_seed_gives_others():
    found = specs({"search": {"draws": 4}, "rows": {"A": {"method": "erm"}, "B": {"method": "dsu"}}})
    assert rates(found[:4]) == rates(found[4:])
    assert len(set(rates(found))) == len({spec.method.settings["chance"] for spec in found[4:]}) == 4
    assert set(rates(specs({"method": "erm", "search": {"draws": 4, "seed": 1}})[1:])).isdisjoint(rates(found))


def test_the_default_space_leaves_what_is_stated_alone():
    assert set(rates(specs({"method": "erm", "lr": 0.5, "search": {"draws": 4}}))) == {0.5}


def test_a_stated_space_replaces_the_default_and_a_rows_adds_to_it():
    rows = {
        "A": {},
        "B": {"search": {"draws": 6, "space": {"strong_magnitude": {"uniform": [1, 3]}}}},
        "C": {"search": False},
    }
    search = {"draws": 3, "space": {"lr": {"log-uniform": [0.1, 1]}}}
    plan = make_plan(PACS | {"method": "cperb", "strong_view": "both", "search": search, "rows": rows})
    of = {name: [run.spec for run in plan.runs if ("sweep", name) in run.rows] for name in rows}
    assert [len(each) for each in of.values()] == [3, 6, 1]
    assert all(0.1 <= rate <= 1 for rate in rates(of["B"][1:]))
    assert {spec.method.settings["strong_magnitude"] for spec in of["B"][1:]} <= {1, 2, 3}
    assert {spec.recipe.settings["weight_decay"] for spec in of["B"]} == {5e-4}


def test_a_rows_grid_makes_candidates_and_not_lines():
    plan = make_plan(PACS | {"rows": {"A": {"grid": {"method": ["erm", "dsu"], "lr": [0.1, 0.2]}}}})
    (layout,) = plan.layouts
    assert {cell.row for cell in layout.cells} == {"A"}
    assert len(layout.run_ids()) == len(plan.runs) == 4
    assert plan.runs[-1].name.startswith("A, method=dsu, lr=0.2, photo")


def test_options_set_the_search_and_smoke_has_two_draws_at_most():
    assert len(specs({"method": "erm"}, overrides=["search.draws=5"])) == 5
    assert len(specs({"method": "erm", "search": {"draws": 9}}, only=["draw=0,7"])) == 2
    assert len(specs({"method": "erm", "search": {"draws": 9}}, scale="smoke")) == 2


# Computed with DomainBed's code, for CORAL on PACS.
@pytest.mark.parametrize(
    ("draw", "trial", "expected"),
    [
        (1, 0, [2.702893e-5, 39, 4.483288e-4, 0.5, 1.422757]),
        (2, 0, [5.684190e-5, 25, 5.100224e-3, 0.5, 3.514682]),
        (1, 1, [2.235256e-5, 8, 1.996732e-6, 0.5, 2.777550]),
    ],
)
def test_the_draws_are_domainbeds(draw, trial, expected):
    content = {
        "protocol": "domainbed",
        "source": "leave-one-out",
        "method": "coral",
        "seeds": 2,
        "search": {"draws": 3},
    }
    found = specs(content, only=[f"draw={draw}", f"seed={trial}"])
    assert len(found) == 4
    for spec in found:
        drawn = [spec.recipe.settings[name] for name in ("lr", "batch_size", "weight_decay", "dropout")]
        assert [*drawn, spec.method.settings["gamma"]] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("method", "setting", "published", "intended"),
    [
        ("groupdro", "divides_loss", True, False),
        ("dann", "applies_penalty", False, True),
        ("mtl", "noise_for_means", True, False),
        ("arm", "trains_context", False, True),
    ],
)
def test_the_protocol_brings_no_bug_of_domainbeds(method, setting, published, intended):
    content = {"source": "photo+sketch", "method": method}
    assert spec_of(content | {"protocol": "domainbed"}).method.settings[setting] is intended
    assert spec_of(content | {"protocol": "domainbed", setting: published}).method.settings[setting] is published
    assert spec_of(content).method.settings[setting] is intended


@pytest.mark.parametrize(
    "name", ["pacs", "vlcs", "office-home", "terra-incognita", "domainnet", "colored-mnist", "rotated-mnist"]
)
def test_the_shipped_sweeps_state_domainbeds_bugs_and_mark_those_rows(name):
    (layout,) = make_plan([f"domainbed-{name}"], seeds=1, overrides=["search.draws=1"]).layouts
    marked = {cell.row for cell in layout.cells if "°" in [mark.symbol for mark in cell.marks]}
    assert marked == {"GroupDRO", "Mixup", "DANN", "CDANN", "MTL", "ARM"}


def test_arm_keeps_its_batch_and_mixup_draws_its_alpha():
    content = {"source": "photo+sketch", "protocol": "domainbed", "search": {"draws": 3}}
    assert {spec.recipe.settings["batch_size"] for spec in specs(content | {"method": "arm"})} == {8}
    assert len({spec.method.settings["concentration"] for spec in specs(content | {"method": "domain-mixup"})}) == 3


def test_every_methods_space_names_its_own_settings():
    for cls in METHODS.classes.values():
        keys = {*cls.search_space, *cls.domainbed_space(False), *cls.domainbed_defaults(False)}
        assert {key for key in keys if "." not in key} <= declared(cls).keys(), cls.name


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"search": 20}, "search: {draws: 20}"),
        ({"search": {"draws": 1001}}, "less than or equal to 1000"),
        ({"search": {"space": {"lr": [1, 2]}}}, "how many candidates"),
        ({"search": {"draws": 2, "space": {"lr": 0.1}}}, "give a list of values"),
        ({"search": {"draws": 2, "space": {"lr": {"loguniform": [0, 1]}}}}, "above 0"),
        ({"search": {"draws": 2, "space": {"lr": {"uniform": [2, 1]}}}}, "least value first"),
        ({"search": {"draws": 2, "space": {"momentum": {"uniform": [0, 1]}}}}, "momentum cannot be 1"),
        ({"search": {"draws": 2, "space": {"eval_images": [1, 2]}}}, "share eval_images"),
        ({"search": {"draws": 2, "space": {"method": ["dsu"]}}}, "row's `grid`"),
        ({"search": {"draws": 2, "space": {"lr": [1]}}, "grid": {"lr": [1, 2]}}, "clashes with the search"),
        ({"rows": {"A": {"lr": 1, "grid": {"lr": [1, 2]}}}}, "clashes"),
        ({"rows": {"A": {"grid": {"seed": [1, 2]}}}}, "share seed"),
        ({"search": {"draws": 2}, "benchmark": "cifar10", "source": "clean"}, "held_out: 5000"),
        ({"search": {"draws": 1000}, "seeds": 1000}, "a sweep may have"),
    ],
)
def test_what_cannot_be_is_refused(stated, message):
    with pytest.raises(InputError, match=message.replace("{", r"\{")):
        specs({"method": "erm"} | stated)


def test_a_setting_that_no_row_has_is_refused():
    sweep = PACS | {"method": "cperb", "search": {"draws": 3, "space": {"lambda": [1, 2]}}}
    with pytest.raises(InputError, match="lambda is not drawn"):
        make_plan(sweep | {"method": "erm"})
    assert "has 1 of its 3 candidates" in make_plan(sweep, overrides=["method=erm"]).warnings[1]


def test_a_run_that_a_table_needs_whole_is_never_stopped():
    searched = PACS | {"name": "a", "method": "erm", "search": {"draws": 3, "early_stopping": True}}
    assert [run.may_stop for run in make_plan(searched).runs] == [True] * 3
    runs = make_plan([searched, PACS | {"name": "b", "method": "erm"}]).runs
    assert [run.may_stop for run in runs] == [False, True, True]
    assert len({run.groups for run in [*runs, *make_plan(searched, overrides=["search.draws=5"]).runs]}) == 1
    assert len({run.groups for run in make_plan(searched | {"source": ["photo", "sketch"], "seeds": 2}).runs}) == 4


def test_training_on_the_groups_is_judged_by_a_run_for_each_fold():
    content = {"method": "erm", "recipe.augmented": "all", "search": {"draws": 2}}
    assert len(specs(content)) == 2
    folds = [spec.recipe.settings["augmented"] for spec in specs(content, select="augmented-val")]
    assert folds == ["all", "first", "second"] * 2


PROTOCOL = {"source": "photo+sketch", "protocol": "domainbed", "search": {"draws": 8}}


def test_a_drawn_start_of_the_penalty_keeps_its_share_of_a_shorter_run():
    long, short = (specs(PROTOCOL | {"method": "fishr", "steps": steps})[1:] for steps in (5001, 101))
    for whole, cut in zip(long, short, strict=True):
        expected = whole.method.settings["anneal_steps"] * 101 / 5001
        assert cut.method.settings["anneal_steps"] == pytest.approx(expected, abs=1)


def test_a_drawn_batch_is_rounded_down_until_it_can_be_cut_into_parts():
    whole, cut = (specs(PROTOCOL | {"method": "erm", "accumulate": parts}) for parts in (1, 4))
    sizes = [spec.recipe.settings["batch_size"] for spec in whole]
    assert any(size % 4 for size in sizes)
    assert [spec.recipe.settings["batch_size"] for spec in cut] == [size - size % 4 for size in sizes]


def test_a_transformer_keeps_the_protocols_optimiser():
    backbone = {"name": "timm", "model": "vit_tiny_patch16_224"}
    recipe = specs(PROTOCOL | {"method": "erm", "backbone": backbone})[0].recipe.settings
    assert [recipe[name] for name in ("optimiser", "lr", "schedule", "head_lr_factor")] == ["adam", 5e-5, "constant", 1]


@pytest.mark.parametrize("benchmark", [{"benchmark": "imagenet"}, {"benchmark": "vlcs", "protocol": "domainbed"}])
def test_a_method_that_stores_images_is_refused_fresh_crops(benchmark):
    with pytest.raises(InputError, match="fresh random crops"):
        make_plan(benchmark | {"method": "advst"})


@pytest.mark.parametrize("select", [None, "leave-one-out"])
def test_a_plan_that_is_only_counted_has_the_same_runs(select):
    options = {"scale": "smoke", "seeds": 1, "only": ["row=ERM"], "select": select}
    whole, counted = (make_plan(["domainbed-pacs"], purpose=each, **options) for each in ("any", "counting"))
    assert counted.runs == whole.runs
    assert len(counted.runs) == 2 * (4 + 6 if select else 4)  # two draws, on three of four domains and perhaps on two
