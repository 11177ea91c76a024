"""Run ids and training stay as the first release had them, but for the corrections in `revised.yaml`."""

import json
import shutil

import pytest

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import METHODS
from tests.golden.record import CORRECTIONS, HERE, later_ids, losses, losses_with_avx2, planned

IDS = json.loads((HERE / "ids.json").read_text())
CURVES = json.loads((HERE / "curves.json").read_text())
REVISED_CURVES = json.loads((HERE / "revised_curves.json").read_text())

QUICK = ("erm", "cperb", "pden")  # any change to the loop shows in these
AMPLIFY_ROUNDING = ("irm",)  # its penalty's weight turns a difference of 1e-6 into 16% within ten steps


def scales(sweep):
    return [key.split()[1] for key in IDS if key.split()[0] == sweep]


def changed_rows(plan, golden):
    found = {}
    for run in plan.runs:
        for _, row in run.rows:
            found.setdefault(row, []).append(run.spec.id)
    return {row for row, ids in golden["rows"].items() if found.get(row) != ids.split()}


def revised_rows(sweep, corrections):
    listed = [correction.get("rows", {}).get(sweep, []) for correction in corrections]
    every = [row for scale in scales(sweep) for row in IDS[f"{sweep} {scale}"]["rows"]]
    return {row for rows in listed for row in (every if rows == "all" else rows)}


@pytest.mark.parametrize("sweep", sorted({key.split()[0] for key in IDS}))
def test_a_shipped_sweep_keeps_its_ids_and_variant(sweep):
    changed = set()
    for scale in scales(sweep):
        golden, plan = IDS[f"{sweep} {scale}"], make_plan([sweep], scale=scale, seeds=1)
        differing = changed_rows(plan, golden)
        assert differing or plan.layouts[0].variant == golden["variant"]
        changed |= differing
    assert changed == revised_rows(sweep, CORRECTIONS)


@pytest.mark.slow
def test_later_sweeps_and_scales_keep_their_ids_and_variants():
    assert later_ids() == json.loads((HERE / "later_ids.json").read_text())


@pytest.mark.parametrize("sweep", sorted({s for each in CORRECTIONS if "restored_by" in each for s in each["rows"]}))
def test_the_old_settings_give_the_old_runs_back_under_their_ids(sweep):
    revised = [(each, revised_rows(sweep, [each])) for each in CORRECTIONS]
    for scale in scales(sweep):
        golden, by_overrides = IDS[f"{sweep} {scale}"], {}
        for row in golden["rows"]:
            ways = [each.get("restored_by") for each, rows in revised if row in rows]
            if ways and all(ways):
                overrides = tuple(option for way in ways for option in (way[scale] if isinstance(way, dict) else way))
                by_overrides.setdefault(overrides, []).append(row)
        for overrides, rows in by_overrides.items():
            only = [f"row={','.join(rows)}"] * (len(rows) < len(golden["rows"]))
            plan = make_plan([sweep], scale=scale, seeds=1, only=only, overrides=list(overrides))
            assert not changed_rows(plan, golden) & set(rows)


def test_the_full_grid_gives_back_the_old_runs_of_figure_8s_lambdas():
    overrides = ["split=p2-ud-random", "position=layer1", "mixpatch.scope=image"]
    old = {each for row, ids in IDS["figure-08 paper"]["rows"].items() if "lambda" in row for each in ids.split()}
    assert {run.spec.id for run in make_plan(["full-grid"], seeds=1, overrides=overrides).runs} == old


def test_the_old_scope_gives_cperbs_old_loss_curve(cache):
    run = planned("cperb", "mixpatch.scope=image")
    assert run.spec.id == CURVES["cperb"]["id"]
    assert losses(run, cache) == pytest.approx(CURVES["cperb"]["losses"], rel=5e-3)


@pytest.mark.parametrize(
    "method",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in sorted(METHODS.classes)],
)
def test_a_method_keeps_the_loss_curve_of_its_id(method, cache):
    run = planned(method)
    revised = any(method in correction.get("curves", []) for correction in CORRECTIONS)
    assert (run.spec.id != CURVES[method]["id"]) == revised
    golden = REVISED_CURVES[run.spec.id] if revised else CURVES[method]
    # Processors round differently. `compare.py` is exact.
    found = losses_with_avx2(method, cache) if method in AMPLIFY_ROUNDING else losses(run, cache)
    assert found == pytest.approx(golden["losses"], rel=5e-3)


def test_the_plugins_of_the_first_manual_keep_their_ids(tmp_path, command):
    folder = shutil.copytree(HERE / "plugins", tmp_path, dirs_exist_ok=True)
    done = command("plan", "sweep.yaml", "--plugin", "gain.py", "--plugin", "parts.py", "--json")
    expected = json.loads((folder / "ids.json").read_text())
    assert {run["id"] for run in json.loads(done.stdout)["runs"]} == set(expected.values())
