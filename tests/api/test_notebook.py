"""A method in a notebook's cell, which is run again."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

CELL = """
import sdgbench

class Mine(sdgbench.Method):
    name = "mine"

    def losses(self, batch):
        print("a step with", WEIGHT)
        return {"total": WEIGHT * self.cross_entropy(self.model(batch.images), batch.labels)}

sdgbench.run(sweep, plugins=[Mine], **here)
"""

# In a process of its own, since IPython takes over `__main__`.
NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance(user_ns={names!r})
shell.display_formatter.active_types = ["text/plain", "text/html"]
for cell in {cells!r}:
    print("next cell")
    done = shell.run_cell(cell, store_history=True)
    done.raise_error()
    assert "<td>Mine</td>" in shell.display_formatter.format(done.result)[0]["text/html"]
    print("run", *done.result.cells["run_ids"][0])
"""


def test_the_same_cell_trains_nothing_and_an_edited_one_makes_a_new_run(sweep, here, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    cells = [CELL.replace("WEIGHT", weight) for weight in ("1.0", "1.0", "0.5")]
    script = NOTEBOOK.format(names={"sweep": sweep, "here": here | {"store": str(here["store"])}}, cells=cells)
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    first, again, edited = (output.splitlines() for output in done.stdout.split("next cell")[1:])
    steps = [{line for line in lines if line.startswith("a step")} for lines in (first, again, edited)]
    assert steps == [{"a step with 1.0"}, set(), {"a step with 0.5"}]
    assert first[-1] == again[-1] != edited[-1]
