"""Launches that share a store, and runs that are cancelled. The sweep must end as an undisturbed one does."""

import threading

import pytest

import sdgbench
from sdgbench.orchestrator.tracking.files.store import Store
from tests.support import LOCAL, kill_with_children, wait_for

pytestmark = pytest.mark.slow


def states(project):
    return {(run["method"], run["seed"]): run["state"] for run in project.status()}


def test_three_launches_share_a_store_and_one_is_killed(project, undisturbed, undisturbed_project):
    project.hold(10)
    with project.start(*LOCAL, "--only", "row=Scripted") as doomed:
        wait_for(lambda: project.held(10))
        with project.start("--max-concurrent", 1, "--only", "row=Scripted") as through_ray:
            wait_for(lambda: len(project.held(10)) == 2)
            with project.start(*LOCAL) as third:
                wait_for(lambda: "Waiting for 2 runs that another launch has claimed" in project.log.read_text())
                assert sorted(states(project).values()) == ["finished", "finished", "running", "running"]
                assert "Deleted" not in project.here("delete", "mine", "--only", "row=Scripted", "--yes").stdout
                merged = project.here("merge", undisturbed_project.store).stdout
                assert "2 runs were left out" in merged
                kill_with_children(doomed)
                wait_for(lambda: third.pid in project.held(10))
                project.hold(None)
                assert (third.wait(300), through_ray.wait(300)) == (0, 0)
    said = project.log.read_text()
    assert (said.count("] finished: "), said.count("resumed at step 10")) == (4, 1)
    assert project.results() == undisturbed
    assert project.here(*project.line).stdout == undisturbed_project.here(*project.line).stdout
    assert not Store(project.store).has_driver()


def test_a_row_is_cancelled_through_ray_and_the_same_command_resumes_it(project, undisturbed):
    project.hold(10)
    with project.start("--max-concurrent", 1) as driver:
        wait_for(lambda: project.held(10))
        assert "Cancelled 2 runs" in project.here("cancel", "mine", "--only", "row!=CPerb").stdout
        assert driver.wait(300) == 1
    assert states(project) == {("cperb", 0): "finished", ("cperb", 1): "finished", ("scripted", 0): "interrupted"}
    project.hold(None)
    assert "resumed at step 10" in project.run().stderr
    assert project.results() == undisturbed


def test_a_run_is_cancelled_by_its_id_in_a_launch_without_ray(project):
    def cancel():
        wait_for(lambda: project.held(10))
        try:
            sdgbench.cancel(Store(project.store).claimed(), store=project.store)
        finally:
            project.hold(None)

    project.hold(10)
    (user := threading.Thread(target=cancel, daemon=True)).start()
    said = project.here(*project.line, *LOCAL, "--only", "row=Scripted", status=1).stderr
    user.join()
    assert "cancelled: Scripted, plain, seed 0" in said
    assert states(project) == {("scripted", 0): "interrupted", ("scripted", 1): "finished"}
