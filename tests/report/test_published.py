"""Which of the paper's numbers a table shows, and how ours are set beside them."""

import pytest

from sdgbench.orchestrator.data.images import Fingerprint
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.sweep import published
from sdgbench.orchestrator.report.formats.text import texts
from sdgbench.orchestrator.report.pooling import pooled_cell
from sdgbench.orchestrator.report.views.published import published_view
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain
from sdgbench.orchestrator.training.events import Finished, Progress
from tests.report.support import grid, stored_table, unstored_table, words

IMAGES = {"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929}
ACCURACIES = {"art_painting": 60, "cartoon": 55, "photo": 95, "sketch": 36}


def cited(row, **stated):
    sweep = {"benchmark": "pacs", "rows": {"ERM": {"method": "erm"}, row: {"cited": True}}} | stated
    return unstored_table(make_plan([sweep], seeds=1), lambda run: None)


@pytest.mark.parametrize(
    ("stated", "average", "number"),
    [
        ({}, "54.4†", "I"),
        ({"backbone": "resnet50"}, "61.2†", "VI"),
        ({"backbone": "resnet50", "published": "I"}, "61.2†", "VI"),
        ({"published": "VI"}, "54.4†", "I"),
    ],
)
def test_a_cited_row_is_from_the_table_with_the_sweeps_backbone(stated, average, number):
    table = cited("EFDMix", **stated)
    assert grid(table)[2][-1] == average
    assert f"Cited from Table {number} of" in words(table)


@pytest.mark.parametrize(("row", "backbone"), [("CADA", "resnet50"), ("EFDMix", "convnet"), ("EFDMix", "vit")])
def test_no_number_is_cited_from_another_backbone(row, backbone):
    table = cited(row, backbone=backbone)
    assert set(grid(table)[2][1:]) == {"no cited value"}
    assert f"Nothing is cited for {row}: Table I of the CPerb paper was measured with resnet18" in words(table)


def test_among_several_backbones_the_caption_names_the_cited_one():
    assert "Cited rows were measured with resnet18." in words(cited("CADA", grid={"backbone": ["resnet18", "vit"]}))


def test_a_row_that_the_paper_lacks_is_refused():
    with pytest.raises(InputError, match="Table VI or I"):
        cited("Mine", backbone="resnet50")


@pytest.mark.parametrize("number", published.BENCHMARKS)
def test_each_shipped_table_has_the_backbone_of_the_papers(number):
    plan = make_plan([published.shipped_sweep(number)], seeds=1)
    assert {run.spec.backbone.name for run in plan.runs} == {published.BACKBONES[number]}


def test_feature_perturbations_on_tokens_are_adaptations():
    table = unstored_table(make_plan(["table-09"], seeds=1), lambda run: 50)
    assert [row[0] for row in grid(table)[1:]] == ["ViT", "ViT+MixPatch‡", "ViT+CPerb‡"]
    rows = {"Colour": {"routes": ["O", "I"]}, "DSU": {"method": "dsu"}, "CPerb": {}}
    sweep = {"benchmark": "pacs", "method": "cperb", "rows": rows, "grid": {"backbone": ["resnet18", "vit"]}}
    marked = {cell.row for cell in make_plan([sweep]).layouts[0].cells if cell.adaptation}
    assert marked == {"DSU, backbone=vit", "CPerb, backbone=vit"}


def pin(store):
    store.pin_data("pacs", {name: PinnedDomain({"test": Fingerprint(n, "", "")}, []) for name, n in IMAGES.items()})


def by_target(run, gain=0):
    return {
        each.key: ACCURACIES[each.domain] + gain if each.domain in IMAGES else 90 - gain for each in run.evaluations
    }


def test_rows_that_are_probably_pooled_are_compared_both_ways(store):
    pin(store)
    plan = make_plan(["table-01"], only=["row=ERM,EFDMix", "source=art_painting"])
    view = published_view(stored_table(store, plan, lambda run: Finished(1, by_target(run, run.spec.seed - 1))))
    # Plain: (55 + 95 + 36) / 3. Pooled: (55 * 2344 + 95 * 1670 + 36 * 3929) / 7943 = 54.01.
    assert [line[1:3] for line in texts(view.panels[0])[5:]] == [
        ["Published", "63.2"],
        ["Ours", "62.0 ± 1.0"],
        ["Difference", "-1.2"],
        ["Verdict", "agrees"],
        ["Ours, pooled", "54.0 ± 1.0"],
        ["Difference, pooled", "-9.2"],
        ["Verdict, pooled", "lower"],
    ]
    assert "for EFDMix, which the paper probably quotes" in view.caption
    assert "inferred" in view.caption


def test_pooling_weighs_a_sample_by_its_whole_set_and_reads_the_selected_step(store):
    plan = make_plan(["table-01"], seeds=1, overrides=["eval_images=2000"], only=["row=ERM", "source=art_painting"])
    table = stored_table(
        store, plan, lambda run: [Progress(1, 2, by_target(run)), Finished(2, by_target(run, 5))], "source-val"
    )
    assert pooled_cell(table, table.cells[0]) is None
    pin(store)
    assert pooled_cell(table, table.cells[0]).mean == pytest.approx((55 * 2344 + 95 * 1670 + 36 * 3929) / 7943)
