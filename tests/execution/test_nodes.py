"""Clusters that exist before the launch, in network namespaces with no route out."""

import re
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
import safetensors.torch
import torchvision

from tests import miniature
from tests.execution.rig import HEAD, RAY, ROOT, covering, machine, needs_namespaces, ray_node, two_machines
from tests.support import SDGBENCH, kill_with_children, sdgbench, wait_for

pytestmark = [pytest.mark.slow, needs_namespaces]


@pytest.fixture
def join(project, ray_folder, cache):
    """Starts a head with no CPUs. Calling the result adds a node that sees neither the checkout nor the project."""
    with ExitStack() as held:
        project.prefix, second = held.enter_context(two_machines())
        held.enter_context(ray_node(project, *project.prefix, SDGBENCH, "node", "--ip", "10.9.0.1", "--cpus", 0))
        project.line += ("--address", HEAD)
        checkout = [ROOT / package for package in ("models", "orchestrator", "perturbations", "sweeps", "tests")]

        def add(*lacking, variables=(), options=()):
            blind = covering(*checkout, project.folder, ray_folder, cache, *lacking)
            line = (RAY, "start", "--address", HEAD, "--node-ip-address", "10.9.0.2", "--num-cpus", 2, "--block")
            return held.enter_context(ray_node(project, *second, *blind, "env", *variables, *line, *options))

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


def test_two_launches_on_one_cluster_share_the_runs_of_one_store(project, join, undisturbed):
    join()
    project.hold(10)
    project.line += ("--max-concurrent", 1, "--only", "row=Scripted")
    with project.start() as first, project.start() as second:
        wait_for(lambda: len(project.held(10)) == 2 or first.poll() or second.poll())
        project.hold(None)
        assert (first.wait(400), second.wait(400)) == (0, 0)
    assert project.log.read_text().count("] finished: ") == 2
    assert project.has_results_of(undisturbed, 2)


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


def test_an_autoscaling_cluster_is_waited_for_but_not_for_ever_and_its_nodes_may_go(project, join, undisturbed):
    def told(words):
        return wait_for(lambda: words in project.log.read_text() or driver.poll() is not None)

    project.line += ("--autoscale", "--only", "row=Scripted", "--seeds", 1)
    assert "no node of the cluster has had 1 CPU" in project.run("--stall-timeout", 10, status=1).stderr
    idle = join(variables=["DOOMED=1"])
    with project.start() as driver:
        wait_for(lambda: project.held("check"))
        kill_with_children(idle)
        told("Starting the trials")
        join()
        assert driver.wait(400) == 0
    assert "has left the cluster" in project.log.read_text()
    assert project.has_results_of(undisturbed, 1)

    project.line = tuple(project.line[:6]) + project.line[8:]  # without --cpus-per-trial
    with project.start("--seeds", 2, "--gpus-per-trial", 1) as driver:
        told("Waiting for a node with a GPU")
        join(options=["--num-gpus", 1])
        told("with 2 CPUs and 1 GPU each")
        assert driver.poll() is None


def test_two_trials_share_a_declared_card_and_one_that_exhausts_it_gets_it_whole(project, ray_folder):
    with machine() as (_, project.prefix):
        line = (*project.prefix, SDGBENCH, "node", "--ip", "127.0.0.1", "--cpus", 3, "--gpus", 1)
        project.line += ("--address", "127.0.0.1:6379", "--only", "row=Scripted", "--seeds", 3, "--retries", 0)
        with ray_node(project, *line) as node:
            project.hold(10)
            with project.start("--gpus-per-trial", 0.5) as driver:
                wait_for(lambda: (len(project.held(10)) == 2 and len(project.status()) > 1) or driver.poll())
                assert [path.read_text() for path in project.script.glob("*.held-10")] == ["0", "0"]
                # The third trial was asked for with these two, so by now it would have a worker.
                assert (trial_workers(node), len(project.status())) == (2, 2)
                (project.script / "exhaust-10").touch()
                project.hold(None)
                assert driver.wait(300) == 0
            assert "trying with 1 CPU and 1 GPU" in project.log.read_text()
            assert "resumed at step 10" in project.log.read_text()

            project.env["RAY_AUTH_TOKEN"] = "b" * 64
            ours, rays = project.run("--seeds", 4, status=2).stderr.split("Ray says")
            assert "needs the cluster's token" in ours
            assert "RAY_AUTH_MODE=disabled" in rays
    assert len(project.results()) == 3


def trial_workers(node):
    count = 0
    for process in node.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            count += "ImplicitFunc" in " ".join(process.cmdline())
    return count
