"""Run ids and training stay as recorded. After a change that is meant, run `python -m tests.golden.record`."""

import json
import shutil
import sys
from importlib import import_module

import pytest

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.sweep.names import shipped
from sdgbench.orchestrator.registry.catalog import METHODS
from sdgbench.orchestrator.registry.plugins import load_all
from tests.golden.record import CURVES, HERE, IDS, losses, losses_with_avx2, planned, sweep_ids

QUICK_SWEEPS = ("demo", "table-01", "table-03", "table-09", "pden-digits", "reproduce-digits", "reproduce-pacs")
QUICK_METHODS = ("erm", "cperb", "pden")  # any change to the loop shows in these
AMPLIFY_ROUNDING = ("irm",)  # its penalty's weight turns a difference of 1e-6 into 16% within ten steps
PLUGINS = ("gain", "parts", "built_on")


def slow_but(quick, names):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in sorted(names)]


@pytest.mark.parametrize("sweep", slow_but(QUICK_SWEEPS, shipped()))
def test_a_shipped_sweep_keeps_its_ids_and_variants(sweep):
    found, recorded = sweep_ids(sweep), json.loads(IDS.read_text())[sweep]
    assert found["rows"] == recorded["rows"]
    assert found == recorded


@pytest.mark.parametrize("method", slow_but(QUICK_METHODS, METHODS.classes))
def test_a_method_keeps_the_loss_curve_of_its_id(method, cache):
    run, recorded = planned(method), json.loads(CURVES.read_text())[method]
    assert run.spec.id == recorded["id"]
    # Processors round differently. `compare.py` is exact.
    found = losses_with_avx2([method], cache)[method] if method in AMPLIFY_ROUNDING else losses(run, cache)
    assert found == pytest.approx(recorded["losses"], rel=5e-3)


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    folder = shutil.copytree(HERE / "plugins", tmp_path / "plugins")
    monkeypatch.syspath_prepend(folder)
    yield folder
    for name in PLUGINS:
        sys.modules.pop(name, None)


def ids_by_row(folder, plugins):
    load_all(plugins)
    return {row: run.spec.id for run in make_plan([str(folder / "sweep.yaml")]).runs for _, row in run.rows}


def test_file_plugins_keep_their_ids(plugins):
    files = [plugins / f"{name}.py" for name in PLUGINS]
    assert ids_by_row(plugins, files) == json.loads((plugins / "ids.json").read_text())["files"]


def test_class_plugins_keep_their_ids(plugins):
    """These hold the module path of each shipped class that they use, so such a class cannot move."""
    members = [(name, member) for name in PLUGINS for member in vars(import_module(name)).values()]
    classes = [member for name, member in members if isinstance(member, type) and member.__module__ == name]
    assert ids_by_row(plugins, classes) == json.loads((plugins / "ids.json").read_text())["classes"]
