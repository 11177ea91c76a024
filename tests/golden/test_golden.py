"""Run ids and training stay as the first release had them, but for the corrections in `revised.yaml`."""

import json
import shutil

import pytest
import yaml

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.catalog import METHODS
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.events import Finished, Progress
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests.golden.record import HERE
from tests.support import sdgbench

IDS = json.loads((HERE / "ids.json").read_text())
CURVES = json.loads((HERE / "curves.json").read_text())
CORRECTIONS = yaml.safe_load((HERE / "revised.yaml").read_text()).values()


@pytest.mark.parametrize("sweep", sorted({key.split()[0] for key in IDS}))
def test_a_shipped_sweep_keeps_its_ids_and_variant(sweep):
    changed = set()
    for scale in [key.split()[1] for key in IDS if key.split()[0] == sweep]:
        golden, plan = IDS[f"{sweep} {scale}"], make_plan([sweep], scale=scale, seeds=1)
        found = {}
        for run in plan.runs:
            for _, row in run.rows:
                found.setdefault(row, []).append(run.spec.id)
        differing = {row for row, ids in golden["rows"].items() if found.get(row) != ids.split()}
        assert differing or plan.layouts[0].variant == golden["variant"]
        changed |= differing
    assert changed == {row for correction in CORRECTIONS for row in correction.get("rows", {}).get(sweep, [])}


@pytest.mark.parametrize("method", sorted(METHODS.classes))
def test_a_method_keeps_its_loss_curve_or_has_another_id(method, cache):
    (run,) = make_plan([str(HERE / "methods.yaml")], overrides=[f"method={method}"]).runs
    revised = any(method in correction.get("curves", []) for correction in CORRECTIONS)
    assert (run.spec.id != CURVES[method]["id"]) == revised
    if not revised:
        events = [
            event for event in train(run, WorkerConfig(None, Cache(cache))) if isinstance(event, Progress | Finished)
        ]
        # Processors round differently. `compare.py` is exact.
        assert [event.metrics["loss/total"] for event in events] == pytest.approx(CURVES[method]["losses"], rel=5e-3)


def test_the_plugins_of_the_first_manual_keep_their_ids(tmp_path):
    folder = shutil.copytree(HERE / "plugins", tmp_path / "plugins")
    done = sdgbench("plan", "sweep.yaml", "--plugin", "gain.py", "--plugin", "parts.py", "--json", cwd=folder)
    expected = json.loads((folder / "ids.json").read_text())
    assert {run["id"] for run in json.loads(done.stdout)["runs"]} == set(expected.values())
