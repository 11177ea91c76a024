"""Commands that only read the store do not wait for torch and MLflow, which take seconds to import."""

import subprocess
import sys

from sdgbench.orchestrator.planning.plan import make_plan
from tests.support import record_launch

SCRIPT = """
import sys
from pathlib import Path

from sdgbench.orchestrator.api.stores import open_store
from sdgbench.orchestrator.cli import following
from sdgbench.orchestrator.cli.app import app

store, run_id = sys.argv[1:]
some = ["status", "demo", "--only", "row!=CPerb", "--json"]
for line in (["status"], some, ["status", "--watch"], ["status", "--verify"], ["logs", run_id]):
    assert not app([*line, "--store", store], standalone_mode=False), line
    assert sys.modules.keys().isdisjoint({"torch", "mlflow"}), line
following._view(open_store(Path(store)))  # what --watch shows during a launch
assert "torch" not in sys.modules
"""


def test_status_and_logs_import_no_torch(store):
    plan = make_plan(["demo"], scale="smoke", seeds=1, only=["row=ERM"])
    record_launch(store, plan, lambda run: 50.0)
    line = [sys.executable, "-c", SCRIPT, store.folder, plan.runs[0].spec.id]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "1 run, 1 finished" in done.stdout
    assert f"{plan.runs[0].name}: finished" in done.stderr
