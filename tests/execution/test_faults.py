"""One machine, and what can go wrong on it. The sweep must end as an undisturbed one does."""

import re
import subprocess
from contextlib import suppress
from unittest import mock

import psutil
import pytest

from sdgbench.orchestrator.cli import following
from sdgbench.orchestrator.tracking.files.store import Store
from tests.execution.rig import covering, needs_namespaces
from tests.support import LOCAL, client, running, sdgbench, wait_for

pytestmark = pytest.mark.slow


def test_a_worker_that_is_killed_again_and_again_loses_nothing(project, undisturbed):
    project.hold(10)
    with project.start("--max-concurrent", 1, "--retries", 1) as driver:
        # More often than --retries allows, but each time a checkpoint further.
        for step, later in [(10, 20), (20, None)]:
            psutil.Process(*wait_for(lambda step=step: project.held(step))).kill()
            project.hold(later)
        assert driver.wait(300) == 0
    assert "resumed at step 10" in project.log.read_text()
    assert "resumed at step 20" in project.log.read_text()
    assert project.results() == undisturbed


def test_a_driver_that_is_killed_twice_loses_nothing(project, undisturbed):
    project.line += ("--seeds", 1, "--max-concurrent", 1)
    for step in (10, 20):
        project.hold(step)
        with project.start() as driver:
            wait_for(lambda step=step: project.held(step))
            orphans = driver.children(recursive=True)
            if step == 10:
                wait_for(lambda: "running" in {run["state"] for run in project.status()})
                project.here("report", "mine")
                driver.kill()
            else:
                during, after = watched_until_killed(project, driver, "20/30").split("\n\n", 1)
                assert re.search(r"^\w{16}  20/30 +\d\.\d+ +\d+ s +Scripted", during, re.MULTILINE), during
                assert "1 interrupted" in after
            # Ray's agents outlive a killed driver; its trials do not.
            wait_for(lambda step=step: not any(map(alive, project.held(step))))
            for orphan in orphans:
                with suppress(psutil.NoSuchProcess):
                    orphan.kill()
    project.hold(None)
    assert "resumed at step 10" in project.log.read_text()
    assert "resumed at step 20" in project.here(*project.line, *LOCAL).stderr
    assert project.has_results_of(undisturbed, 2)
    assert not list(project.store.glob("drivers/*"))


def watched_until_killed(project, driver, words):
    view, store = following._view, Store(project.store)
    wait_for(lambda: words in view(store))

    def view_and_kill(store):
        driver.kill()
        return view(store)

    with mock.patch.object(following, "_view", view_and_kill):
        return project.here("status", "--watch").stdout


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != "zombie"
    return False


def test_retries_are_bounded_and_a_damaged_checkpoint_starts_its_run_again(project, undisturbed):
    (project.script / "fail-10").touch()
    stderr = project.run("--retries", 1, status=1).stderr
    assert (stderr.count("trying again"), stderr.count("] failed")) == (2, 2)
    failed = [run for run in project.status() if run["state"] == "failed"]
    assert [run["error"] for run in failed] == [f"{project.folder}/scripted.py, line 25: RuntimeError: as scripted"] * 2
    trace = client(project.store).download_artifacts(failed[0]["mlflow_run_id"], "traceback.txt", project.script)
    assert 'raise RuntimeError("as scripted")' in (project.script / trace).read_text()

    for run in failed:  # one worker may have had all four attempts
        shown = project.here("logs", run["id"]).stdout
        assert (shown.count("---\nFailing at step 10\n---"), shown.count("Failing")) == (2, 2)

    (project.script / "fail-10").unlink()
    checkpoint = project.store / "checkpoints" / f"{failed[0]['id']}.pt"
    content = bytearray(checkpoint.read_bytes())
    content[len(content) // 2] ^= 1
    checkpoint.write_bytes(content)
    stderr = project.run().stderr
    assert (stderr.count("its checkpoint is damaged"), stderr.count("resumed at step 10")) == (1, 1)
    assert project.results() == undisturbed


def test_a_trial_that_stalls_is_ended_and_tried_again(project, undisturbed):
    project.hold(10)
    with project.start("--stall-timeout", 30) as driver:
        wait_for(lambda: "stalled" in project.log.read_text())
        project.hold(None)
        assert driver.wait(300) == 0
    assert project.results() == undisturbed


def test_rerun_trains_a_stored_run_again_and_an_edited_plugin_does_not_pass_for_the_old(project, undisturbed):
    project.run()
    first = project.status()[0]
    assert "4 runs: 3 stored, 1 to do" in project.run("--rerun", first["id"]).stderr
    assert first["mlflow_run_id"] not in {run["mlflow_run_id"] for run in project.status()}
    assert project.results() == undisturbed

    plugin = project.folder / "scripted.py"
    plugin.write_text(plugin.read_text() + "\n# A comment changes nothing.\n")
    assert "4 stored, 0 to do" in project.here(*project.line).stderr
    plugin.write_text(plugin.read_text().replace("0.1 *", "0.2 *"))
    planned = project.here("plan", *project.line[1:])
    assert "The code of scripted has changed" in planned.stderr
    assert "2 stored, 2 to train" in planned.stdout


@needs_namespaces
def test_a_full_disk_halts_the_launch_and_leaves_the_store_whole(project, undisturbed):
    project.store.mkdir()
    with running(*covering(project.store, size="64m"), "sleep", "infinity") as disk:
        wait_for(lambda: disk.name() == "sleep")
        project.prefix = inside = ("nsenter", "--target", str(disk.pid), "--mount", f"--wdns={project.folder}")
        project.hold(10)
        with project.start() as driver:
            wait_for(lambda: project.held(10))
            filler = f"{project.store}/filler"
            subprocess.run([*inside, "dd", "if=/dev/zero", f"of={filler}", "bs=4k"], capture_output=True, check=False)
            project.hold(None)
            assert driver.wait(300) == 1
        assert f"error: the disk that holds {project.store} is full" in project.log.read_text()
        assert "Traceback" not in project.log.read_text()
        assert "interrupted" in sdgbench("status", cwd=project.folder, prefix=inside).stdout
        subprocess.run([*inside, "rm", filler], check=True)
        assert "resumed at step" in project.run().stderr
        subprocess.run([*inside, "cp", "-a", project.store, project.folder / "copy"], check=True)
    project.store = project.folder / "copy"
    assert project.results() == undisturbed
