"""With noise for the target's labels, only the oracles choose otherwise.

Early stops need Ray Tune, and are tested in this way in tests/execution/test_early_stopping.py.
"""

from typing import get_args

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file
from sklearn.datasets import load_digits

import sdgbench
from sdgbench.orchestrator.layout.table import ORACLES, Rule
from sdgbench.orchestrator.report.formats.text import texts
from sdgbench.orchestrator.report.marginals import Grid
from sdgbench.orchestrator.report.model_selection import Results
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.best_settings import best_settings_view
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.records import read_records

pytestmark = pytest.mark.slow

RECIPE = {"method": "erm", "backbone": "convnet", "image_size": 8, "flip": False, "batch_size": 8, "steps": 12}
COMMON = RECIPE | {"source": "bright+dim", "scale": "small", "seeds": 1, "evaluations": 3, "keep_weights": True}
RATES = [0.001, 0.01, 0.03]  # most sweeps share the runs of these
SWAD = {"name": "swad", "segments": 6, "start_patience": 2, "statistics_batches": 2}
ROW_GRID = {"rows": {"ERM": {"grid": {"lr": RATES}}}}
SWEEPS = {
    "rows": {"rows": {f"At {rate}": {"lr": rate} for rate in RATES}},
    "grid": {"grid": {"lr": RATES}},
    "row-grid": ROW_GRID,
    "search": {"lr": RATES[0], "rows": {"ERM": {"search": {"draws": 3, "space": {"lr": {"factor": 30}}}}}},
    "leave-one-out": ROW_GRID | {"select": "leave-one-out"},
    "augmented-val": ROW_GRID | {"select": "augmented-val"},
    "domainbed": {"protocol": "domainbed", "select": "leave-one-out", "rows": {"ERM": {"grid": {"lr": [3e-4, 0.01]}}}},
    "ablation": {"rows": ROW_GRID["rows"] | {"Less": {"settings_from": {"row": "ERM"}, "weight_decay": 0}}},
    "swad": {"grid": {"lr": RATES}, "scoring.average": SWAD},
}
FAIR_RULES = [rule for rule in get_args(Rule) if rule not in ORACLES]


def launched(folder, has_noisy_labels):
    digits, random = load_digits(), np.random.RandomState(0)
    for number, index in enumerate(np.flatnonzero(digits.target < 4)[:150]):
        domain, brightness = [("bright", 15), ("dim", 11), ("target", 13)][number // 50]
        label = random.randint(4) if has_noisy_labels and domain == "target" else digits.target[index]
        path = folder / "digits" / domain / str(label) / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((digits.images[index] * brightness).astype(np.uint8)).save(path)
    common = COMMON | {"benchmark": {"name": "folder", "path": str(folder / "digits")}}
    sweeps = [common | own | {"name": name} for name, own in SWEEPS.items()]
    assert not sdgbench.run(sweeps, store=folder / "store", executor="local", cpus_per_trial=1).unfinished
    store = Store(folder / "store")
    records = read_records(store)
    return {layout.sweep: Results(layout, records, store) for layout in reversed(store.layouts())}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    return [launched(tmp_path_factory.mktemp("labels"), is_noisy) for is_noisy in (False, True)]


def choices(results, rule):
    """The run and the step behind each cell, and a grid's best settings in their order."""
    table = Table.of(results, rule)
    shown = {(cell.row, cell.column): [(run, step) for run, (step, _) in cell.readings.items()] for cell in table.cells}
    best = best_settings_view(Grid(table))
    return shown, [line[0] for panel in best.panels for line in texts(panel)[1:]] if best else []


@pytest.mark.parametrize("sweep", SWEEPS)
def test_no_winner_step_or_ranking_changes(both, sweep):
    true, noisy = (each[sweep] for each in both)
    for rule in [None, *FAIR_RULES]:
        assert choices(true, rule) == choices(noisy, rule), rule
    # Something was chosen, and the noise did reach the scores.
    shown, ranking = choices(true, None)
    assert all(shown.values())
    assert len(ranking) == (len(RATES) if "grid" in SWEEPS[sweep] else 0)
    assert [cell.mean for cell in Table.of(true, None).cells] != [cell.mean for cell in Table.of(noisy, None).cells]


@pytest.mark.parametrize("sweep", SWEEPS)
def test_the_oracles_do_choose_otherwise(both, sweep):
    """So a leak would show in each kind of sweep."""
    for rule in ORACLES:
        assert choices(both[0][sweep], rule) != choices(both[1][sweep], rule), rule


def test_the_trained_and_the_averaged_weights_are_the_same(both):
    true, noisy = (
        {file.name: load_file(file) for file in each["swad"].store.folder.rglob("*.safetensors")} for each in both
    )
    assert sum("swad" in name for name in true) == len(RATES)
    np.testing.assert_equal(true, noisy)
