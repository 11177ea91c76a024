"""The rivals' published numbers beside ours, and when a cell gets a verdict."""

import pytest

from sdgbench.orchestrator.data.images import Fingerprint
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.sweep import published
from sdgbench.orchestrator.report.formats.text import texts
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.rivals import rivals_view
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain
from sdgbench.orchestrator.training.events import Finished
from tests.report.support import stored_table

SCORES = {"mnist_m": 63.44, "usps": 70, "svhn": 36, "art_painting": 60, "cartoon": 40, "sketch": 30, "source_val": 99}


def finished(run):
    return Finished(10, {each.key: SCORES[each.domain] for each in run.evaluations if each.domain in SCORES})


def lines(store, sweep, only, rule=None, **options):
    plan = make_plan([sweep], seeds=1, only=only, **options)
    view = rivals_view(Table.of(stored_table(store, plan, finished).results, rule))
    return [line[:6] for line in texts(view.panels[0])[1:]]


def pin(store, dataset, images, sampled=()):
    domains = {
        name: PinnedDomain({"test": Fingerprint(count, "", "")}, ["A sample."] if name in sampled else [])
        for name, count in images.items()
    }
    store.pin_data(dataset, domains)


def test_three_points_are_a_match_and_a_sample_of_a_target_gets_no_verdict(store):
    pin(store, "digits", {"mnist_m": 9001, "usps": 2007, "svhn": 486}, ["svhn"])
    assert lines(store, "reproduce-digits", ["row=ADA"]) == [
        ["ADA", "SVHN", "35.51", "36.0", "+0.5", "none: not the official data"],
        ["ADA", "MNIST-M", "60.41", "63.4", "+3.0", "matched"],
        ["ADA", "USPS", "77.26", "70.0", "-7.3", "missed by 7.3"],
    ]


def test_an_oracle_that_saw_a_sample_gets_no_verdict_on_any_target(store):
    pin(store, "digits", {"mnist_m": 9001, "usps": 2007, "svhn": 486}, ["svhn"])
    assert {line[-1] for line in lines(store, "reproduce-digits", ["row=ME-ADA"])} == {"none: not the official data"}


@pytest.mark.parametrize(
    ("sweep", "row", "options", "reason"),
    [
        ("reproduce-digits", "ERM", {}, "theirs has another recipe"),
        ("reproduce-digits", "ADA", {"scale": "small"}, "ours has another recipe"),
        ("reproduce-digits", "ADA", {"overrides": ["lr=0.01"]}, "ours has another recipe"),
        ("reproduce-digits", "ADA", {"rule": "oracle"}, "ours has another rule"),
        ("reproduce-digits", "PDEN, 6 stages", {}, "ours has 6 of its 20 stages"),
        ("pden-digits", "GUD", {}, "ours has another recipe"),
    ],
)
def test_only_the_authors_pipeline_gets_a_verdict(store, sweep, row, options, reason):
    assert {line[-1] for line in lines(store, sweep, {"row": [row]}, **options)} == {f"none: {reason}"}


def test_a_pooled_number_is_compared_with_our_pooled_one(store):
    pin(store, "pacs", {"art_painting": 2048, "cartoon": 2344, "sketch": 3929})
    # (60 * 2048 + 40 * 2344 + 30 * 3929) / 8321 = 40.2, and the plain mean is 43.3.
    assert lines(store, "reproduce-pacs", ["row=ERM,EFDMix", "source=photo"]) == [
        ["ERM", "Photo", "40.5", "43.3 (40.2 pooled)", "+2.8", "matched"],
        ["EFDMix", "Photo", "41.9 ± 1.4 pooled", "40.2 pooled", "-1.7", "matched"],
        ["EFDMix", "Photo", "42.5 ± 1.8 pooled", "40.2 pooled", "-2.3", "matched"],
    ]


@pytest.mark.parametrize("benchmark", ["digits", "pacs"])
def test_every_number_has_its_cell_and_those_of_the_cperb_paper_are_its_tables(benchmark):
    cells = {(cell.row, cell.column) for cell in make_plan([f"reproduce-{benchmark}"]).layouts[0].cells}
    for number in published.rivals()[benchmark]:
        assert (number.rows[0], number.column) in cells
        if number.source.startswith("CPerb"):
            assert float(number.value) == published.tables()["I"][number.rows[0]][number.column]


def test_a_benchmark_without_such_numbers_is_refused():
    with pytest.raises(InputError, match="digits and pacs"):
        make_plan([{"benchmark": "demo", "method": "erm", "published": "rivals"}])
