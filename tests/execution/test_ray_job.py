"""One Ray Job on two nodes, with a plugin of several files and two replicas. Each check reads that one launch."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
import safetensors.torch
import torch

from tests.execution.rig import HEAD, Project, covering, needs_namespaces, ray_node, two_machines
from tests.support import LOCAL, SDGBENCH, running, wait_for

pytestmark = [pytest.mark.slow, needs_namespaces, pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")]

SWEEP = """
benchmark: demo
seeds: 1
steps: 12
evaluations: 2
eval_images: 32
rows:
  ERM: {method: erm, backbone: unnormed, crop_area: 1, %s}
  CPerb: {method: held, recipe.replicas: 2}
"""
FILES = {
    "mine/__init__.py": "from .held import Held\nfrom .networks.unnormed import Unnormed\n",
    "mine/networks/__init__.py": "",
    "mine/networks/unnormed.py": """
from sdgbench.models.convnet import ConvNet

class Unnormed(ConvNet):
    name = "unnormed"
    traits = ()

    def __init__(self, classes, normalisation):
        super().__init__(classes, normalisation)
        for position in self.strides:
            del self.net[position][1]
""",
    "mine/held.py": """
from sdgbench.orchestrator.methods.cperb import CPerb

class Held(CPerb):
    name = "held"
    replicates = True

    def begin_step(self, step, source):
        from .waiting import wait

        super().begin_step(step, source)
        wait(step)
""",
    "mine/waiting.py": """
import importlib, os, pathlib, time

def wait(step):
    script = pathlib.Path(os.environ["SCRIPT"])
    if (script / f"hold-{step}").exists():
        print("Waiting with", importlib.import_module(os.environ["JOBS_MODULE"]).WORDS)
        (script / f"{os.getpid()}.held-{step}").touch()
    while (script / f"hold-{step}").exists():
        time.sleep(0.1)
""",
    "of_the_job/__init__.py": "WORDS = 'the module of the job'\n",
}
LINE = ("run", "mine.yaml", "--plugin", "mine", "--device", "cpu")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The second replica of CPerb is killed at step 6."""
    project = Project(root := tmp_path_factory.mktemp("job"))
    for name, text in (FILES | {"mine.yaml": SWEEP % "recipe.replicas: 2"}).items():
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text(text)
    line = [SDGBENCH, *LINE, "--address", "auto", "--checkpoint-every", "0", "--retries", "1"]
    command = f"cd {project.folder} && {shlex.join(line)}"
    # Both keys are also those of our own runtime environment.
    variables = {"JOBS_MODULE": "of_the_job", "MALLOC_ARENA_MAX": "2"}
    own = json.dumps({"py_modules": [str(project.folder / "of_the_job")], "env_vars": variables})

    def node(name, ip):
        strace = "strace", "-f", "--seccomp-bpf", "-o", root / f"{name}.trace", "-e", "trace=connect,sendto,sendmsg"
        return *strace, SDGBENCH, "node", "--ip", ip, "--cpus", 1

    project.hold(6)
    with tempfile.TemporaryDirectory() as ray_folder, two_machines() as (first, second), project.log.open("w") as log:
        project.env |= {"RAY_TMPDIR": ray_folder, "RAY_AUTH_TOKEN": "a" * 64}
        blind = covering(project.folder, ray_folder)
        submit = (*first, sys.executable, Path(__file__).with_name("submit_job.py"), HEAD, command, own)
        with (
            ray_node(project, *first, *node("head", "10.9.0.1")) as head,
            ray_node(project, *second, *blind, *node("other", "10.9.0.2"), "--address", HEAD) as other,
            running(*submit, env=project.env, stdout=log, stderr=log) as submitter,
        ):
            wait_for(lambda: len(project.held(6)) == 2 or submitter.poll() is not None, 600)
            project.held_on = [
                {each.pid for each in machine.children(recursive=True)} & set(project.held(6))
                for machine in (head, other)
            ]
            assert submitter.poll() is None, project.log.read_text()
            # Their last words arrive although they hang.
            wait_for(lambda: len(list(project.store.glob("artifacts/*/*/artifacts/output/*"))) == 2)
            psutil.Process(*project.held_on[1]).kill()
            wait_for(lambda: list(project.store.glob("artifacts/*/*/artifacts/traceback.txt")))
            project.hold(None)
            submitter.wait(600)
    assert project.log.read_text().endswith("SUCCEEDED\n"), project.log.read_text()
    return project


def weights(project, store):
    runs = json.loads(project.here("status", "--json", "--store", store).stdout)["runs"]
    return {run["method"]: safetensors.torch.load_file(store / f"weights/{run['id']}.safetensors") for run in runs}


def test_replicas_lie_on_two_nodes_and_give_the_weights_of_one_process(job):
    assert [len(pids) for pids in job.held_on] == [1, 1]
    assert "resumed at step 6" in job.log.read_text()
    # In one process: ERM accumulates, and CPerb's replicas take turns, undisturbed.
    (job.folder / "mine.yaml").write_text(SWEEP % "accumulate: 2")
    job.here(*LINE, *LOCAL, "--store", reference := job.folder / "reference")
    found, expected = weights(job, job.store), weights(job, reference)
    assert found.keys() == {"erm", "held"}
    assert not any("running_mean" in key for key in found["erm"])
    torch.testing.assert_close(found, expected)


def test_what_each_replica_printed_is_kept_with_the_run_and_so_is_the_failure(job):
    (run,) = (run for run in job.status() if run["method"] == "held")
    shown = job.here("logs", run["id"]).stdout
    assert re.findall(r"(replica-\d) ---\nWaiting with the module of the job\n", shown) in (
        ["replica-1", "replica-2"],
        ["replica-2", "replica-1"],
    )
    assert "ActorDiedError" in shown.partition("traceback ---")[2]


def test_nodes_their_driver_and_replicas_address_only_each_other(job):
    trace = os.linesep.join(path.read_text() for path in job.log.parent.glob("*.trace"))
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', trace))
    assert addresses - {"127.0.0.1", "::1"} == {"10.9.0.1", "10.9.0.2"}
    assert "htons(53)" not in trace
