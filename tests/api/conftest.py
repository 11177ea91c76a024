import textwrap

import pytest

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
