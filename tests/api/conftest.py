import shutil
import textwrap

import pytest

from tests.api.project import CODE, PRODUCT, SWEEP, Project

METHOD = """
from sdgbench import Method


class Mine(Method):
    name = "mine"

    def losses(self, batch):
{body}
        return {{"total": self.cross_entropy(self.model(batch.images), batch.labels)}}
"""


@pytest.fixture
def own_method(tmp_path):
    """Writes a plugin, whose method `mine` does something further at each step."""

    def write(body="pass", name="mine.py"):
        path = tmp_path / name
        path.write_text(METHOD.format(body=textwrap.indent(textwrap.dedent(body), " " * 8)))
        return path

    return write


@pytest.fixture
def sweep():
    return {"name": "own", "benchmark": "demo", "scale": "smoke", "seeds": 1, "rows": {"Mine": {"method": "mine"}}}


@pytest.fixture
def here(store):
    """The arguments that train in this process."""
    return {"store": store.folder, "executor": "local", "cpus_per_trial": 1}


@pytest.fixture(scope="session")
def trained_project(tmp_path_factory, empty_store):
    project = Project(tmp_path_factory.mktemp("project")).edit(CODE)
    shutil.copytree(empty_store, project.store)
    project.run([SWEEP, PRODUCT])
    return project.folder


@pytest.fixture
def project(trained_project, tmp_path):
    return Project(shutil.copytree(trained_project, tmp_path / "project"))
