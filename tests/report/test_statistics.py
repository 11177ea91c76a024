import numpy as np
import pytest

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.formats.text import texts
from sdgbench.orchestrator.report.statistics import Difference, corrected, paired
from sdgbench.orchestrator.report.views.comparisons import compare, comparisons_view
from tests.report.support import unstored_table

ROWS = "benchmark: pacs\nmethod: cperb\nsource: photo\nrows: {A: {lr: 0.1}, B: {lr: 0.2}, C: {lr: 0.3}, D: {lr: 0.4}}"


def test_a_paired_difference_worked_by_hand():
    # Differences 1, 2 and 3: t = 2 * sqrt(3). With two degrees of freedom, p = 1 - t / sqrt(2 + t^2), and the
    # interval is 4.3027 / sqrt(3) either way. The seed that one row lacks is left out.
    difference = paired({0: 41, 1: 62, 2: 53, 3: 99}, {2: 50, 1: 60, 0: 40})
    assert (difference.seeds, difference.mean) == (3, 2)
    assert difference.p == pytest.approx(1 - (12 / 14) ** 0.5)
    assert difference.interval == pytest.approx((-0.4841, 4.4841), abs=1e-4)


def test_a_correction_worked_by_hand():
    # Ranked: 0.01 * 4/1, 0.03 * 4/2 and 0.04 * 4/3, each capped by those after it, and 0.5.
    family = [Difference(3, p=p) for p in (0.04, 0.01, None, 0.5, 0.03)]
    assert [d.corrected for d in corrected(family)] == pytest.approx([0.16 / 3, 0.04, None, 0.5, 0.16 / 3])


def test_a_tables_comparisons_worked_by_hand(sweep_file):
    base = [40, 60, 50]
    gains = {"A": [0, 0, 0], "B": [1, 2, 3], "C": [9, 10, 11], "D": [-21, -20, -19]}
    plan = make_plan([sweep_file(ROWS.replace("{lr: 0.4}", "{lr: 0.4}, Twin: {lr: 0.1}"))])
    table = unstored_table(plan, lambda run: base[run.spec.seed] + gains[run.rows[0][1]][run.spec.seed])
    against, top = comparisons_view(table, compare(table)).panels
    # p is 0.0742, 0.00332 and 0.000832, among three tests. C minus B is 8 on every seed, and Twin is A.
    assert [row[:1] + row[2:] for row in texts(against)[1:] + texts(top)[1:]] == [
        ["B", "+2.0", "-0.5 to +4.5", "0.074", "3", "within seed noise"],
        ["C", "+10.0", "+7.5 to +12.5", "0.005", "3", "better"],
        ["D", "-20.0", "-22.5 to -17.5", "0.002", "3", "worse"],
        ["Twin", "+0.0", "-", "-", "3", "the same runs"],
        ["C vs B", "+8.0", "-", "-", "3", "no spread to judge by"],
    ]


@pytest.mark.parametrize(("begun", "column"), [({"rsc"}, "Avg"), ({"rsc", "dsu", "cperb"}, "Photo")])
def test_the_averages_are_compared_if_most_rows_have_them(sweep_file, begun, column):
    rows = ", ".join(f"{name}: {{method: {name}}}" for name in ("erm", "cperb", "dsu", "rsc"))
    table = unstored_table(
        make_plan([sweep_file(f"benchmark: pacs\nrows: {{{rows}}}")]),
        lambda run: None if run.spec.method.name in begun and run.spec.source != "photo" else 50,
    )
    assert {each.cell.column for each in compare(table)} == {column}


def test_a_lower_error_is_better():
    plan = make_plan(["table-08"], only=["row=ResNet-50,CPerb"])
    table = unstored_table(plan, lambda run: 70 if run.spec.method.name == "erm" else 50 + run.spec.seed)
    found = {(c.cell.column, c.cell.row, c.is_top): c.verdict for c in compare(table)}
    assert found["ImageNet-C mCE", "CPerb", False] == found["ImageNet-C mCE", "CPerb", True] == "better"
    assert (found["ImageNet", "CPerb", False], found["ImageNet", "ResNet-50", True]) == ("worse", "better")


@pytest.mark.parametrize("seeds", [1, 2])
def test_too_few_seeds_are_named(sweep_file, seeds):
    table = unstored_table(
        make_plan([sweep_file(ROWS)], seeds=seeds), lambda run: run.spec.parameters()["lr"] * (100 + run.spec.seed)
    )
    assert {(each.verdict, each.difference.p) for each in compare(table)} == {("too few seeds", None)}
    assert "a test needs 3" in comparisons_view(table, compare(table)).caption


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "gain", "least", "most"), [(3, 0, 0.01, 0.06), (5, 0, 0.01, 0.06), (5, 4, 0.9, 1)])
def test_how_often_a_table_claims_a_difference(sweep_file, seeds, gain, least, most):
    plan, random, tables = make_plan([sweep_file(ROWS)], seeds=seeds), np.random.default_rng(0), 100 if gain else 500
    claims = 0
    for _ in range(tables):
        shared = random.normal(50, 3, seeds)
        table = unstored_table(
            plan, lambda run, s=shared: s[run.spec.seed] + random.normal() + gain * (run.rows[0][1] == "B")
        )
        claims += any(each.verdict in ("better", "worse") for each in compare(table))
    assert least <= claims / tables <= most
