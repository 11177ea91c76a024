"""The site that `make docs` builds, and the citation."""

import json
import re

import pytest
import yaml
from mkdocs.commands.build import build
from mkdocs.config import load_config

import sdgbench
from tests.reference.pages import ROOT


@pytest.mark.slow
def test_the_site_has_search_and_the_pages_outside_docs_and_fetches_nothing(tmp_path):
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path)))
    found = {entry["location"] for entry in json.loads((tmp_path / "search/search_index.json").read_text())["docs"]}
    assert {"index.html", "CHANGELOG.html", "CONTRIBUTING.html", "reference/methods.html#pden"} <= found
    for page in tmp_path.rglob("*.html"):
        assert not re.search(r"""<(script|link|img)[^>]*(src|href)=["'](https?:)?//""", page.read_text()), page
    for sheet in tmp_path.rglob("*.css"):
        assert not re.search(r"""url\(["']?(https?:)?//""", sheet.read_text()), sheet


def test_the_citation_has_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == sdgbench.__version__
