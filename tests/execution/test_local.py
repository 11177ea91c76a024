"""The local executor."""

import io
import json
import signal
import sys

import pytest

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest, TrialResources, share_for
from tests.support import client, mlflow_runs, wait_for

LOCAL = ("--executor", "local")
PLUGIN = """
import sys
from sdgbench import Method

class Mine(Method):
    name = "mine"

    def losses(self, batch):
        loss = self.cross_entropy(self.model(batch.images), batch.labels)
        if self.step == 2:
            {}
        return dict(total=loss)
"""


@pytest.fixture
def launch(command, store, tmp_path):
    """A run whose method executes a statement in its third step."""

    def run(statement, *options):
        (tmp_path / "mine.py").write_text(PLUGIN.format(statement))
        (tmp_path / "mine.yaml").write_text("benchmark: demo\nmethod: mine\nscale: smoke")
        line = ("run", "mine.yaml", "--plugin", "mine.py", "--store", store.folder, "--cpus-per-trial", 1)
        done = command(*line, *LOCAL, *options)
        (stored,) = json.loads(command("status", "--store", store.folder, "--json").stdout)["runs"]
        return done, stored

    return run


def test_an_error_in_cleaning_up_after_ctrl_c_stops_the_launch_and_fails_no_run(launch):
    done, stored = launch('exec("try: raise KeyboardInterrupt\\nfinally: raise RuntimeError")')
    assert (done.returncode, stored["state"]) == (1, "interrupted")
    assert "trying again" not in done.stderr


def test_print_reaches_the_terminal_and_is_kept_with_the_run(launch, command, store):
    done, stored = launch("print('step', self.step)")
    assert command("logs", stored["id"], "--store", store.folder).stdout.splitlines()[1:] == ["step 2"]
    assert (done.returncode, stored["state"]) == (0, "finished")
    assert done.stdout.startswith("step 2\n")


@pytest.mark.parametrize(("then", "state"), [("continue", "finished"), ("quit", "interrupted")])
def test_a_breakpoint_stops_in_the_loss(launch, monkeypatch, then, state):
    import pdb

    # The plain debugger, where pytest has put its own.
    plain = next(cls for cls in pdb.Pdb.__mro__ if cls.__module__ == "pdb")
    monkeypatch.setattr(sys, "breakpointhook", lambda: plain(nosigint=True, readrc=False).set_trace(sys._getframe(1)))
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"p batch.images.shape\n{then}\n"))
    done, stored = launch("breakpoint()")
    assert "mine.py(12)losses()\n-> return dict(total=loss)" in done.stdout or "-> breakpoint()" in done.stdout
    assert "torch.Size([8, 3, 16, 16])" in done.stdout
    assert stored["state"] == state


@pytest.mark.parametrize(
    ("statement", "error"), [("1 / 0", "ZeroDivisionError"), ("sys.exit()", "sys.exit() was called")]
)
def test_a_fault_is_retried_and_then_shown_with_its_traceback(launch, command, store, statement, error):
    done, stored = launch(statement, "--retries", 1)
    assert (done.returncode, stored["state"]) == (1, "failed")
    assert "mine.py, line 11" in stored["error"]
    assert error in stored["error"]
    assert f"in losses\n    {statement}" in command("logs", stored["id"], "--store", store.folder).stdout
    assert (done.stderr.count("trying again"), done.stderr.count(f"in losses\n    {statement}")) == (1, 1)


def described(project):
    """Everything in the store but the timings, and MLflow's own ids."""
    found = {}
    for run in mlflow_runs(project.store, "demo"):
        files = sorted(file.path for file in client(project.store).list_artifacts(run.info.run_id))
        found[run.info.run_name] = run.data.params, run.data.tags, sorted(run.data.metrics), files
    pinned = (project.store / "datasets/demo.json").read_text()
    return found, pinned, sorted(path.name for path in project.store.glob("launches/*"))


@pytest.mark.slow
def test_it_gives_the_weights_and_the_store_that_ray_gives(project, undisturbed_project, undisturbed):
    project.env |= {"PYTHONPROFILEIMPORTTIME": "1"}
    assert "ray" not in {line.rpartition("|")[2].strip() for line in project.run(*LOCAL).stderr.splitlines()}
    assert project.results() == undisturbed
    assert described(project) == described(undisturbed_project)


@pytest.mark.slow
def test_it_resumes_after_a_kill_and_after_ctrl_c(project, undisturbed):
    for step, stop, status in [(10, signal.SIGKILL, -9), (20, signal.SIGINT, 1)]:
        project.hold(step)
        with project.start(*LOCAL) as driver:
            assert wait_for(lambda step=step: project.held(step)) == [driver.pid]
            driver.send_signal(stop)
            assert driver.wait(120) == status
    project.hold(None)
    assert "resumed at step 10" in project.log.read_text()
    assert "resumed at step 20" in project.run(*LOCAL).stderr
    assert project.results() == undisturbed


@pytest.mark.parametrize(
    ("options", "gpus", "share"),
    [({}, 0, (8, 0)), ({"gpus_per_trial": 0.5}, 2, (8, 1)), ({"cpus_per_trial": 3}, 2, (3, 1))],
)
def test_its_one_trial_has_every_core_unless_told(options, gpus, share, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert share_for(ResourceRequest(executor="local", **options), [Node("here", 8, gpus)]) == TrialResources(*share)


@pytest.mark.parametrize(
    ("variable", "option", "cpus"),
    [("2", None, 2), ("4,2", None, 4), ("2", 3, 3), ("64", None, 8), ("0", None, 8), ("x", None, 8)],
)
def test_omp_num_threads_lowers_the_default(variable, option, cpus, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert share_for(ResourceRequest(executor="local", cpus_per_trial=option), [Node("here", 8, 0)]).cpus == cpus


@pytest.mark.parametrize("options", [{"address": "auto"}, {"max_concurrent": 2}])
def test_it_refuses_what_needs_ray(options):
    with pytest.raises(InputError, match="--executor local"):
        ResourceRequest(executor="local", **options)
