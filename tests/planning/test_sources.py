"""Planning runs with several sources."""

from itertools import permutations

import pytest

from sdgbench.orchestrator.benchmarks.pacs import PACS as Pacs
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.runs.training_setup import training_setup
from tests.benchmarks.test_domainbed import tree
from tests.planning.support import plug, spec_of

ERM = {"benchmark": "pacs", "method": "erm", "seeds": 1}


def columns(plan):
    (layout,), runs = plan.layouts, {run.spec.id: run.spec.source for run in plan.runs}
    return {cell.column: [(runs[each.run], *each.scores) for each in cell.seeds[0]] for cell in layout.cells}


def test_every_spelling_of_some_sources_is_one_run_and_a_list_is_still_several():
    names = ["Art", "photo", " SKETCH "]
    assert len({spec_of({"method": "erm", "source": "+".join(order)}).id for order in permutations(names)}) == 1
    assert spec_of({"method": "erm", "source": "sketch+photo"}).sources == ("photo", "sketch")
    assert [run.spec.sources for run in make_plan(ERM | {"source": ["photo", "sketch"]}).runs] == [
        ("photo",),
        ("sketch",),
    ]


def test_the_columns_are_the_held_out_domains():
    plan = make_plan(ERM | {"source": "leave-one-out"})
    assert columns(plan)["Photo"] == [("art_painting+cartoon+sketch", "accuracy/photo")]
    assert list(columns(plan)) == ["Art", "Cartoon", "Photo", "Sketch", "Avg"]
    assert "Columns are held-out domains" in plan.layouts[0].description


def test_runs_that_share_a_target_head_their_columns_and_a_method_serves_those_that_it_can():
    plan = make_plan({"benchmark": "pacs", "source": ["photo", "photo+sketch"], "rows": {"A": {"method": "coral"}}})
    cells = {cell.column: cell for cell in plan.layouts[0].cells}
    assert {run.spec.source for run in plan.runs} == {"photo+sketch"}
    assert cells["From Photo+Sketch Art"].seeds
    assert "needs 2 or more sources" in cells["From Photo Art"].impossible
    assert not cells["Avg"].seeds


@pytest.mark.parametrize(
    ("stated", "whole"), [({}, 63), ({"benchmark.protocol": "domainbed"}, 96), ({"recipe.sampler": "pooled"}, 64)]
)
def test_the_batch_is_shared_out(stated, whole):
    spec = spec_of({"method": "erm", "source": "art_painting+photo+sketch"} | stated)
    assert training_setup(spec, Pacs()).recipe.batch_size == whole


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"source": "photo+photo"}, "names a source twice"),
        ({"source": "photo+skech"}, "Did you mean 'sketch'"),
        ({"source": "photo+sketch+cartoon+art"}, "leaves no domain"),
        ({"source": "photo", "method": "coral"}, "coral needs 2 or more sources"),
        ({"source": "leave-one-out", "batch_size": 2}, "no room for an image of each of 3"),
        ({"source": "leave-one-out", "accumulate": 4}, "72 would do"),
        ({"source": "leave-one-out", "method": "coral", "recipe.sampler": "pooled"}, "as many images from each"),
        ({"source": "photo", "method": "mixstyle", "partners": "cross-domain"}, "several sources"),
        ({"source": "leave-one-out", "benchmark": "cifar10"}, "only one domain to train on"),
        ({"source": "leave-one-out", "benchmark": "reid"}, "only classification"),
        ({"source": "photo", "select": "leave-one-out"}, "two or more"),
    ],
)
def test_what_cannot_be_is_refused(stated, message):
    with pytest.raises(InputError, match=message):
        make_plan(ERM | stated)


def test_a_real_domain_wins_over_both_spellings(tmp_path):
    tree(tmp_path, ["a", "b", "a+b", "leave-one-out"], ["x", "y"])
    own = ERM | {"benchmark": {"name": "folder", "path": tmp_path}}
    assert [run.spec.sources for run in make_plan(own | {"source": "a+b"}).runs] == [("a_b",)]
    assert [run.spec.sources for run in make_plan(own | {"source": "leave-one-out"}).runs] == [("leave-one-out",)]
    assert [run.spec.sources for run in make_plan(own | {"source": "b+a"}).runs] == [("a", "b")]


def test_a_plugins_own_setting_called_protocol_keeps_its_meaning():
    class Mine(Pacs):
        name = "mine"

        def __init__(self, *, protocol: str = "domainbed"):
            pass

    plug(Mine)
    spec = spec_of({"benchmark": "mine", "method": "erm"})
    assert (spec.dataset, spec.recipe.settings["optimiser"]) == ("mine", "sgd")


@pytest.mark.slow
def test_one_method_takes_240_runs_of_domainbeds_recipe_and_600_to_leave_a_domain_out():
    erm = {"extends": "domainbed-pacs"}
    plan = make_plan(erm, only=["row=ERM"])
    assert len(plan.runs) == 240
    first = plan.runs[0]
    expected = {
        "steps": 5001,
        "optimiser": "adam",
        "lr": 5e-5,
        "weight_decay": 0,
        "freeze_batch_norm": True,
        "hue": 0.3,
    }
    assert expected.items() <= first.spec.recipe.settings.items()
    assert first.spec.backbone.settings == {"weights": "timm/resnet50.tv_in1k"}
    timeline = training_setup(first.spec, Pacs()).expected_timeline([1], first.intervals)
    assert sorted(timeline.evaluated) == [*range(1, 4802, 300), 5001]
    alone = {"benchmark": "pacs", "protocol": "domainbed", "method": "erm", "seeds": 3, "search": {"draws": 20}}
    assert len(make_plan(alone, select="leave-one-out").runs) == 600


def test_what_is_stated_for_a_scale_holds_only_there():
    def lengths(scale):
        runs = make_plan("dassl-pacs", scale=scale, seeds=1, only=["target=Sketch", "method=mixstyle"]).runs
        return [(run.spec.recipe.settings["epochs"], run.spec.recipe.settings["batch_size"]) for run in runs]

    assert lengths(None) == [(50, 64), (150, 128)]
    assert lengths("smoke") == [(None, 8), (None, 8)]
