"""A sweep to disturb, and machines to run it on."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.mlflow import database
from sdgbench.orchestrator.tracking.records import read_records
from tests.support import in_process, running, sdgbench, started, wait_for

ROOT = Path(__file__).parents[2]
RAY = str(Path(sys.executable).with_name("ray"))
HEAD = "10.9.0.1:6379"
STEPS = 30
SWEEP = f"""
benchmark: demo
steps: {STEPS}
seeds: 2
rows:
  Scripted: {{method: scripted}}
  CPerb: {{method: cperb}}
"""
needs_namespaces = pytest.mark.skipif(
    not shutil.which("ip") or subprocess.run(["unshare", "--net", "--mount", "true"], check=False).returncode != 0,
    reason="needs iproute2, and root for namespaces",
)


class Project:
    """A user's folder with the sweep, the plugin and the store."""

    def __init__(self, root):
        self.folder, self.script, self.log = root / "project", root / "script", root / "log"
        self.store = self.folder / "sdgbench-store"
        self.folder.mkdir()
        self.script.mkdir()
        (self.folder / "mine.yaml").write_text(SWEEP)
        shutil.copy(Path(__file__).with_name("scripted.py"), self.folder)
        self.line = ("run", "mine.yaml", "--plugin", "scripted.py", "--device", "cpu", "--cpus-per-trial", 1)
        self.line += ("--checkpoint-every", 0)
        self.env = os.environ | {"SCRIPT": str(self.script)}
        self.prefix = ()

    def run(self, *options, status=0):
        return sdgbench(*self.line, *options, cwd=self.folder, env=self.env, prefix=self.prefix, status=status)

    def here(self, *arguments, status=0):
        """A command in this process, for those that start no Ray."""
        with mock.patch.dict(os.environ, SCRIPT=str(self.script)):
            return in_process(*arguments, cwd=self.folder, status=status)

    @contextmanager
    def start(self, *options):
        with (
            self.log.open("a") as log,
            started(*self.line, *options, cwd=self.folder, env=self.env, prefix=self.prefix, stderr=log) as driver,
        ):
            try:
                yield driver
            finally:
                print(self.log.read_text())

    def hold(self, step):
        """Scripted runs wait before this step, and go on from any other. None lets them finish."""
        earlier = list(self.script.glob("hold-*"))
        if step is not None:
            (self.script / f"hold-{step}").touch()
        for path in earlier:
            path.unlink()

    def held(self, step):
        """The process ids of the workers that have waited there."""
        return [int(path.stem) for path in self.script.glob(f"*.held-{step}")]

    def results(self, tracking_uri=None):
        """Each run's weights and curves, after checking that the store shows no trace of a fault."""
        store = Store(self.store, tracking_uri)
        client, records = database.connect(store), read_records(store)
        experiments = [each.experiment_id for each in database.experiments(client, store).values()]
        assert [run.info.status for run in client.search_runs(experiments)] == ["FINISHED"] * len(records)
        assert not list(self.store.glob("checkpoints/*")) + list(self.store.glob("spool/*"))
        found = {}
        for record in records.values():
            keys = [key for key in record.metrics if not key.startswith("speed/")]
            histories = {key: client.get_metric_history(record.mlflow_id, key) for key in keys}
            curves = {key: sorted((point.step, point.value) for point in points) for key, points in histories.items()}
            assert [step for step, _ in curves["loss/total"]] == list(range(1, STEPS + 1))
            assert record.error is None
            found[record.id] = store.weights(record.id).read_bytes(), curves
        return found

    def has_results_of(self, undisturbed, count):
        found = self.results()
        return len(found) == count and found == {run_id: undisturbed[run_id] for run_id in found}

    def status(self):
        return json.loads(self.here("status", "--json").stdout)["runs"]


@contextmanager
def machine():
    """A network namespace with no route out. Yields its process id, and the prefix that runs a command in it."""
    with running("unshare", "--net", "sleep", "infinity") as holder:
        wait_for(lambda: holder.name() == "sleep")
        inside = ("nsenter", "--target", str(holder.pid), "--net")
        subprocess.run([*inside, "ip", "link", "set", "lo", "up"], check=True)
        yield holder.pid, inside


@contextmanager
def two_machines():
    """10.9.0.1 and 10.9.0.2, joined by one cable."""
    with machine() as (_, first), machine() as (other, second):
        subprocess.run([*first, *f"ip link add cable type veth peer name cable netns {other}".split()], check=True)
        for number, inside in enumerate((first, second), start=1):
            script = f"ip address add 10.9.0.{number}/24 dev cable && ip link set cable up"
            subprocess.run([*inside, "sh", "-c", script], check=True)
        yield first, second


def covering(*folders, size="1g"):
    """A prefix under which these folders are empty filesystems."""
    script = f'while [ "$1" != -- ]; do mount -t tmpfs -o size={size} none "$1" || exit; shift; done; shift; exec "$@"'
    return ("unshare", "--mount", "sh", "-c", script, "sh", *map(str, folders), "--")


@contextmanager
def ray_node(project, *line):
    """`line` starts a node, and blocks."""
    log = project.log.with_name(f"node-{len(list(project.log.parent.glob('node-*')))}")
    env = project.env | {"PYTHONUNBUFFERED": "1", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    with log.open("w") as out, running(*line, cwd="/", env=env, stdout=out, stderr=out) as node:
        wait_for(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        yield node
