"""Clusters that exist before the launch, in network namespaces with no route out."""

import re
import shutil
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import safetensors.torch
import torchvision

from tests import miniature
from tests.execution.rig import RAY, ROOT, covering, machine, needs_namespaces, ray_node, two_machines
from tests.support import SDGBENCH, kill_with_children, sdgbench, wait_for

pytestmark = [pytest.mark.slow, needs_namespaces]

HEAD = "10.9.0.1:6379"


@pytest.fixture
def join(project, ray_folder, cache):
    """Starts a head with no CPUs. Calling the result adds a node that sees neither the checkout nor the project."""
    with ExitStack() as held:
        project.prefix, second = held.enter_context(two_machines())
        held.enter_context(ray_node(project, *project.prefix, SDGBENCH, "node", "--ip", "10.9.0.1", "--cpus", 0))
        project.line += ("--address", HEAD)
        checkout = [ROOT / package for package in ("models", "orchestrator", "perturbations", "sweeps", "tests")]

        def add(*lacking, variables=()):
            blind = covering(*checkout, project.folder, ray_folder, cache, *lacking)
            line = (RAY, "start", "--address", HEAD, "--node-ip-address", "10.9.0.2", "--num-cpus", 2, "--block")
            return held.enter_context(ray_node(project, *second, *blind, "env", *variables, *line))

        yield add


def test_a_node_that_sees_nothing_trains_a_plugin_and_is_replaced_when_killed(project, join, undisturbed):
    node = join()
    project.hold(10)
    with project.start() as driver:
        wait_for(lambda: project.held(10) or driver.poll())
        kill_with_children(node)
        project.hold(None)
        join()
        assert driver.wait(400) == 0
    assert "resumed at step 10" in project.log.read_text()
    assert project.results() == undisturbed


def test_the_check_says_which_node_lacks_what(project, join, tmp_path):
    assert "fits no node" in project.run(status=2).stderr

    data, weights, packages = miniature.pacs(tmp_path / "data"), tmp_path / "weights", tmp_path / "packages"
    weights.mkdir()
    safetensors.torch.save_file(torchvision.models.resnet18().state_dict(), weights / "w.safetensors")
    (packages / "timm-0.1.dist-info").mkdir(parents=True)
    (packages / "timm-0.1.dist-info/METADATA").write_text("Name: timm\nVersion: 0.1\n")
    other = Path(shutil.copytree(data, tmp_path / "other"))
    shutil.copy(other / "pacs/images/photo/dog/1.png", other / "pacs/images/photo/dog/0.png")
    join(data, weights)
    join(variables=[f"PYTHONPATH={packages}"])
    join(variables=["sh", "-c", f'mount --bind {other} {data} && exec "$@"', "sh"])

    line = ("run", "table-01", "--only", "row=ERM", "--scale", "smoke", "--data", data, "--address", "auto")
    line += ("--set", f"weights={weights}/w.safetensors")
    stderr = sdgbench(*line, cwd=project.folder, env=project.env, prefix=project.prefix, status=2).stderr
    problems = re.findall(r"^  node \S+ \(10\.9\.0\.2\): (.*)", stderr, re.MULTILINE)
    assert len(problems) == 4, stderr
    for words in ("w.safetensors", "has no folder", "it has timm 0.1, and the driver has", "photo is not the data"):
        assert any(words in problem for problem in problems), stderr
    assert not project.store.exists()


def test_an_autoscaling_cluster_is_waited_for_but_not_for_ever(project, join, undisturbed):
    assert "no node of the cluster has had 1 CPU" in project.run("--autoscale", "--stall-timeout", 10, status=1).stderr
    with project.start("--autoscale") as driver:
        wait_for(lambda: "Starting the trials" in project.log.read_text())
        join()
        assert driver.wait(400) == 0
    assert project.results() == undisturbed


def test_two_trials_share_a_declared_card_and_one_that_exhausts_it_gets_it_whole(project, ray_folder):
    with machine() as (_, project.prefix):
        line = (*project.prefix, SDGBENCH, "node", "--ip", "127.0.0.1", "--cpus", 8, "--gpus", 1)
        project.line += ("--address", "127.0.0.1:6379", "--only", "row=Scripted", "--seeds", 4, "--retries", 0)
        with ray_node(project, *line):
            project.hold(10)
            with project.start("--gpus-per-trial", 0.5) as driver:
                wait_for(lambda: len(project.held(10)) == 2 or driver.poll())
                time.sleep(20)  # long enough for a third to start
                assert [path.read_text() for path in project.script.glob("*.held-10")] == ["0", "0"]
                assert len(project.status()) == 2
                project.hold(None)
                assert driver.wait(300) == 0

            (project.script / "exhaust-10").touch()
            stderr = project.run("--gpus-per-trial", 0.5, "--seeds", 5).stderr
            assert "trying with 1 CPU and 1 GPU" in stderr
            assert "resumed at step 10" in stderr

            project.env.pop("RAY_AUTH_MODE")
            project.env["RAY_AUTH_TOKEN"] = "b" * 64
            assert "wants its token" in project.run("--seeds", 6, status=2).stderr
    assert len(project.results()) == 5


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_nodes_and_their_driver_address_only_each_other(project, ray_folder, tmp_path):
    def traced(name):
        return "strace", "-f", "--seccomp-bpf", "-o", tmp_path / f"{name}.trace", "-e", "trace=connect,sendto,sendmsg"

    with (
        two_machines() as (first, second),
        ray_node(project, *first, *traced("head"), SDGBENCH, "node", "--ip", "10.9.0.1", "--cpus", 0),
        ray_node(project, *second, *traced("other"), SDGBENCH, "node", "--ip", "10.9.0.2", "--address", HEAD),
    ):
        project.prefix = (*first, *traced("driver"))
        project.run("--address", HEAD, "--only", "row=Scripted", "--seeds", 1)
    trace = "".join(path.read_text() for path in tmp_path.glob("*.trace"))
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', trace))
    assert addresses - {"127.0.0.1", "::1"} == {"10.9.0.1", "10.9.0.2"}
