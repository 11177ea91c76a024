"""`docs/reference/` says what the code says."""

import re

import sdgbench
from tests.reference.pages import ROOT, generated_files
from tests.reference.settings import sweep_keys
from tests.support import in_process

PAGES = ROOT / "docs/reference"


def test_the_generated_files_are_current():
    stale = [path.name for path, text in generated_files().items() if not path.exists() or path.read_text() != text]
    assert not stale, "run: make reference"


def test_every_key_of_a_sweep_has_a_description():
    lacking = [key for keys in sweep_keys().values() for key, schema in keys.items() if not schema.get("description")]
    assert not lacking, "describe them in orchestrator/planning/sweep/schema.py"


def test_list_prints_the_manuals_entry(tmp_path):
    entry = in_process("list", "methods", "rsc", cwd=tmp_path).stdout
    assert f"\n{entry}\n## rsc-asr\n" in (PAGES / "methods.md").read_text()


def test_the_python_page_has_each_name_without_its_body():
    page = (PAGES / "python.md").read_text()
    assert set(re.findall(r"^## `sdgbench\.(\w+)`", page, re.MULTILINE)) == set(sdgbench.__all__)
    assert "def losses(self, batch: Batch) -> dict[str, Tensor]:" in page
    assert "raise NotImplementedError" not in page
