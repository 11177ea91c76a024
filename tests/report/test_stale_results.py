"""Stored numbers must not pass for those of other code, images or weights."""

import shutil
from dataclasses import replace

import pytest

import sdgbench
from sdgbench.orchestrator.benchmarks.folder import Folder
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.caption import caption
from sdgbench.orchestrator.report.formats.page import page
from sdgbench.orchestrator.report.model_selection import Results
from sdgbench.orchestrator.report.replanning import Request
from sdgbench.orchestrator.report.sweep_report import compose
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.variants import choose_layouts
from sdgbench.orchestrator.tracking.files.store import TAG
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Failed
from tests import miniature
from tests.report.support import grid, stored_table, words
from tests.support import client, record_launch

SWEEP = "benchmark: {name: folder, path: birds}\nmethod: erm\nweights: start.pth\n"


def reported(store, name):
    records = read_records(store)
    (layout,), messages = choose_layouts([str(name)], Request(), store.layouts(), records)
    return Table(Results(layout, records, store)), messages


def average(store, name):
    return grid(reported(store, name)[0])[1][-1]


@pytest.fixture
def copy(store, tmp_path):
    """`one/t.yaml` is launched with an override, and then copied to `two` with all that it names."""
    one = tmp_path / "one"
    for number in range(40):
        miniature.image(one / "birds" / ["day", "night"][number % 2] / ["owl", "tit"][number // 20] / f"{number}.png")
    (one / "start.pth").write_bytes(b"first")
    (one / "t.yaml").write_text(SWEEP)
    record_launch(store, make_plan([one / "t.yaml"], scale="smoke", overrides=["lr=0.5"]), lambda run: 70)
    birds = Folder(path=one / "birds")
    store.pin_data("folder:birds", {n: PinnedDomain(birds.read(one, n).fingerprints(), []) for n in birds.domains})
    return shutil.copytree(one, tmp_path / "two")


def test_a_copy_with_the_same_images_and_weights_shows_the_same_numbers(store, copy):
    assert average(store, copy / "t.yaml") == "70.0"


@pytest.mark.parametrize("text", [SWEEP, f"{SWEEP}title: Edited\n"])
def test_a_copy_beside_other_images_is_missing(store, copy, text):
    miniature.image(copy / "birds/night/owl/1.png", size=(30, 30))
    (copy / "t.yaml").write_text(text)
    table, _ = reported(store, copy / "t.yaml")
    assert grid(table)[1][1:] == ["missing"] * 3
    assert "used other images than this sweep names" in words(table)
    assert average(store, copy.parent / "one/t.yaml") == average(store, "t") == "70.0"


@pytest.mark.parametrize("folder", ["one", "two"])
def test_a_file_with_other_weights_is_missing(store, copy, folder):
    (copy.parent / folder / "start.pth").write_bytes(b"second")
    by_name = {"one": "missing", "two": "70.0"}[folder]
    assert (average(store, copy.parent / folder / "t.yaml"), average(store, "t")) == ("missing", by_name)


def test_a_file_without_its_images_is_shown_as_launched_and_says_so(store, copy):
    shutil.rmtree(copy / "birds")
    table, messages = reported(store, copy / "t.yaml")
    assert grid(table)[1][-1] == "70.0"
    assert ("Shown as it was launched" in words(table), str(copy / "birds") in messages[0]) == (True, True)


def test_a_failed_runs_cell_says_so_in_its_note(store):
    def outcome(run):
        return Failed("shapes <1> and 2\ndiffer", "") if (run.spec.method.name, run.spec.seed) == ("erm", 0) else 70

    table = stored_table(store, make_plan(["demo"], seeds=1), outcome)
    first = table.cells[0]
    assert (first.row, first.state) == ("ERM", "missing")
    assert first.reason == f"the run {first.place.seeds[0][0].run} failed: shapes <1> and 2 differ"
    assert "A run of ERM failed: shapes <1> and 2 differ." in words(table)
    assert "Not applicable" not in words(table)
    assert "failed, not counted: shapes &lt;1&gt; and 2 differ" in page([compose(table)], "")


def test_a_failed_parent_is_named_by_the_row_that_waits_for_it(store):
    plan = make_plan([{"benchmark": "digits", "method": "erm", "rows": {"Tuned": {"shots": 1}}}], seeds=1)
    plan.runs[:] = [run for run in plan.runs if run.children]
    assert "A run of Tuned failed: boom." in words(stored_table(store, plan, lambda run: Failed("boom", "")))


def test_dicts_and_plans_are_checked_as_files_are(store, copy):
    birds, start = copy / "birds", copy / "start.pth"
    sweep = {"benchmark": {"name": "folder", "path": birds}, "method": "erm", "weights": start, "scale": "smoke"}
    plan = sdgbench.plan(sweep)
    record_launch(store, plan.planned, lambda run: 61)

    def shown(*sweeps):
        return ["61.0" in sdgbench.report(each, store=store.folder).text for each in sweeps]

    assert shown(sweep, plan) == [True, True]
    start.write_bytes(b"second")
    assert shown(sweep, sdgbench.plan(sweep)) == [False, False]
    assert set(sdgbench.report(plan, store=store.folder).cells["launch"]) == {plan.planned.layouts[0].launch_name}
    start.write_bytes(b"first")
    (birds / "day" / "owl" / "0.png").unlink()
    assert shown(sweep, plan) == [False, False]
    shutil.rmtree(birds)
    assert "showing it as it was planned" in sdgbench.report(plan, store=store.folder).messages[0]


def test_images_that_only_set_names_are_compared_too(store, copy):
    (file := copy / "bare.yaml").write_text("benchmark: folder\nmethod: erm\n")
    options = [f"folder.path={copy / 'birds'}"]
    record_launch(store, make_plan([file], scale="smoke", overrides=options), lambda run: 61)

    def shown():
        reports = (sdgbench.report(file, store=store.folder, **given) for given in ({}, {"overrides": options}))
        return ["61.0" in each.text for each in reports]

    assert shown() == [True, True]
    (copy / "birds/day/owl/0.png").unlink()
    assert shown() == [False, False]


@pytest.mark.parametrize(
    ("name", "edit", "expected"),
    [("t", "title: Edited", "70.0"), ("t", "momentum: 0.25", "missing"), ("another", "", "missing")],
)
def test_a_file_takes_only_its_own_launchs_overrides(store, copy, name, edit, expected):
    (file := copy / f"{name}.yaml").write_text(SWEEP + edit)
    assert average(store, file) == expected


def test_runs_from_two_files_of_one_hub_name_are_owned_up_to(store):
    plan = make_plan({"benchmark": "pacs", "method": "erm", "source": "photo"}, seeds=2)
    record_launch(store, plan, lambda run: 61)

    def says(*checksums):
        pairs = zip(read_records(store).values(), checksums, strict=True)
        records = {r.id: replace(r, tags=r.tags | {"pretrained_checksum": checksum}) for r, checksum in pairs}
        return "different files of microsoft/resnet-18." in caption(Table(Results(plan.layouts[0], records, store)))

    assert (says("a", "a"), says("a", "b")) == (False, True)


def test_a_run_in_which_an_earlier_release_mixed_two_trainings_is_named(store):
    record_launch(store, make_plan(["demo"], seeds=1), lambda run: 70)
    assert "two trainings" not in caption(reported(store, "demo")[0])
    mixed, *_ = read_records(store).values()
    client(store.folder).set_tag(mixed.mlflow_id, f"{TAG}retrained", "true")
    said = caption(reported(store, "demo")[0])
    assert ("1 run has scores of two trainings" in said, mixed.id in said) == (True, True)
