"""`results/` holds runs of today's code, and the manual shows what they scored."""

import re

import pytest

import sdgbench
from tests.reference.results import BUNDLES, filled_pages


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda bundle: bundle.name)
def test_the_runs_are_those_that_todays_code_plans(bundle):
    stored = {run.name for run in (bundle / "runs").iterdir()}
    assert stored
    sweep, _, scale = bundle.name.partition("@")
    assert stored <= {run.id for run in sdgbench.plan(sweep, scale=scale or None, seeds=3).runs}


def test_they_are_text_without_a_path_of_the_machine():
    files = [path for bundle in BUNDLES for path in bundle.rglob("*") if path.is_file()]
    assert files
    assert not [path for path in files if re.search(r"(?<![\w.])/(home|root|tmp|work)/", path.read_text())]


def test_the_manuals_tables_are_current(store, tmp_path):
    sdgbench.merge(BUNDLES, store=store.folder)
    stale = [
        path.name for path, text in filled_pages(store.folder, tmp_path / "out").items() if path.read_text() != text
    ]
    assert not stale, "run: make reference"
