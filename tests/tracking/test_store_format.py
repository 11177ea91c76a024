"""A store leaves format 1 when, and only when, the first release would misread it."""

import json
import shutil
from dataclasses import replace

import pytest
import safetensors.torch
import torch

import sdgbench
from sdgbench.orchestrator.evaluation.scores import Metric
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking.files.store import PinnedDomain, Store
from sdgbench.orchestrator.tracking.files.store_format import needed_format
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from tests.support import record_launch

QUOTED = {"cited": {"from": "Their paper", "values": {"Noisy": 60.1}}}


def planned(row=None, **stated):
    rows = {"ERM": {"method": "erm"}} | ({"CPerb": row} if row else {})
    return make_plan([{"benchmark": "demo", "seeds": 1, "rows": rows} | stated])


def marker(store):
    return json.loads((store.folder / "store.json").read_text())


@pytest.mark.parametrize(
    ("row", "stated", "expected"),
    [
        ({"method": "pden", "stage": 1}, {"table": {"decimals": 2, "caption": "Ours"}}, 1),
        ({"cited": True}, {"benchmark": "pacs", "published": "I"}, 1),
        ({"cited": True}, {"benchmark": "pacs", "published": "I", "backbone": "resnet50"}, 2),
        (QUOTED, {}, 2),
        ({"method": "erm", "scoring.average": "ema"}, {}, 2),
        ({"method": "erm", "scoring.adapt": "tent"}, {}, 2),
        (None, {"scoring.metric": "macro-f1"}, 2),
    ],
)
def test_a_launch_sets_the_format_that_its_table_needs_and_none_lowers_it(store, row, stated, expected):
    store.save_layouts(planned(row, **stated).layouts)
    assert marker(store) == {"format": expected}
    Store(store.folder).save_layouts(planned(name="plain").layouts)
    assert marker(store) == {"format": expected}


def test_a_metric_that_is_better_when_lower_needs_format_2_unless_its_name_says_so():
    (layout,) = planned().layouts
    for name, expected in {"mCE": 1, "error": 2}.items():
        columns = {key: replace(column, metric=Metric(name, False)) for key, column in layout.columns.items()}
        assert needed_format([replace(layout, columns=columns)]) == expected


def test_the_format_and_a_servers_address_keep_each_other(tmp_path):
    first = Store(tmp_path / "store", f"sqlite:///{tmp_path}/first.db")
    with first.write_lock():
        before = marker(first)
        first.save_layouts(planned(QUOTED).layouts)
    assert marker(first) == before | {"format": 2}
    Store(first.folder, f"sqlite:///{tmp_path}/second.db").remember_address()
    assert (marker(first)["format"], marker(first)["id"]) == (2, before["id"])


def test_a_folder_of_train_raises_the_format_of_the_store_that_takes_it(store, tmp_path):
    out = TrainFolder(tmp_path / "out")
    with out.write_lock():
        for plan, expected in [(planned(), 1), (planned(QUOTED), 2)]:
            out.save_layouts(plan.layouts)
            copy = shutil.copytree(out.folder, tmp_path / str(expected), ignore=shutil.ignore_patterns("driver.*"))
            sdgbench.merge(copy, store=store.folder)
            assert marker(store) == {"format": expected}


def test_a_checkpoints_run_raises_the_format_even_without_its_table(store, empty_store, tmp_path):
    safetensors.torch.save_file({"weight": torch.zeros(1)}, file := tmp_path / "theirs.safetensors")
    record_launch(store, planned({"checkpoint": file}), lambda run: 50)
    assert marker(store) == {"format": 2}
    store.pin_data("demo", {"clean": PinnedDomain({}, [])})
    for folder in ("launches", "inventory/launches"):
        shutil.rmtree(store.folder / folder)
    other = Store(shutil.copytree(empty_store, tmp_path / "other"))
    assert len(sdgbench.merge(store.folder, store=other.folder).added) == 2
    assert (other.layouts(), marker(other)) == ([], {"format": 2})
