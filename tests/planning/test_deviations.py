"""What a caption says of methods that depart from their paper, or from the table's recipe."""

import pytest

from sdgbench.orchestrator.planning.plan import make_plan

BLUR = "has a Gaussian blur in its strong view, which CPerb's paper does not name."


def caption(sweep, **options):
    return make_plan(sweep, seeds=1, **options).layouts[0].description


def test_cperb_blurs_by_default_on_cifar_10_alone():
    sweep = {"method": "cperb", "grid": {"benchmark": ["cifar10", "cifar100"]}}
    runs = make_plan(sweep, seeds=1).runs + make_plan({"method": "cperb", "benchmark": "digits"}, seeds=1).runs
    views = {run.spec.benchmark.name: run.spec.method.settings["strong_view"] for run in runs}
    assert views == {"cifar10": "colour-blur", "cifar100": "colour", "digits": "colour"}


@pytest.mark.parametrize(("scale", "is_said"), [("paper", True), ("medium", True), ("small", False)])
def test_the_pacs_tables_say_where_cperb_has_randaugment(scale, is_said):
    assert ("CPerb: has RandAugment in its strong view" in caption(["table-01"], scale=scale)) == is_said


def test_a_sentence_names_its_benchmark_unless_it_holds_on_all():
    said = caption(["figure-05"])
    assert f". On CIFAR-10, CPerb: {BLUR}" in said
    assert said.count(BLUR) == 1
    assert ". PDEN: adds its expansion stages" in said
    assert f". CPerb: {BLUR}" in caption(["figure-05"], overrides=["cperb.strong_view=colour-blur"])
    assert BLUR not in caption(["figure-05"], overrides=["cperb.strong_view=colour"])


def test_a_row_without_a_strong_view_is_not_said_to_blur():
    rows = {"O+F": {"routes": ["O", "F"]}, "O+IF": {"routes": ["O", "IF"]}}
    assert f"). O+IF: {BLUR}" in caption({"benchmark": "cifar10", "method": "cperb", "rows": rows})


VIEWS = {"grid": {"strong_view": ["colour", "colour-blur"]}}


@pytest.mark.parametrize(
    ("sweep", "named"),
    [
        ({"rows": {"A": {}}, "grid": {"lambda": [1, 2]}}, "A"),
        ({"rows": {"A": {}}} | VIEWS, "A, strong_view=colour-blur"),
        ({"rows": {"A": VIEWS}}, "Some candidates of A"),
    ],
)
def test_a_row_is_named_only_as_far_as_it_deviates(sweep, named):
    said = caption({"benchmark": {"name": "cifar10", "held_out": 5000}, "method": "cperb"} | sweep)
    assert f". {named}: {BLUR}" in said
