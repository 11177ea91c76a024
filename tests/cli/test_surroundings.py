"""A launch on a machine that is busy, or whose home or temporary folder is of no use."""

import errno
import os
import shutil
import subprocess
import tempfile
import weakref
from pathlib import Path
from unittest import mock

import psutil
import pytest

from sdgbench.orchestrator.errors import HaltError
from sdgbench.orchestrator.execution.resources import Node
from sdgbench.orchestrator.tracking.records import read_records
from tests.support import SDGBENCH

ONE_RUN = ["run", "demo", "--scale", "smoke", "--seeds", "1", "--only", "row=ERM", "--device", "cpu"]

# Ray's node gives an agent 15 s to say which port it took.
SLOW_AGENTS = """
import sys, time
if any(word.endswith(("dashboard/agent.py", "runtime_env/agent/main.py")) for word in sys.orig_argv):
    time.sleep(16)
"""


@pytest.mark.slow
def test_ray_starts_with_slow_agents_a_long_tmpdir_and_no_home(tmp_path, store):
    (temporary := tmp_path / ("long" * 30)).mkdir()
    (tmp_path / "sitecustomize.py").write_text(SLOW_AGENTS)
    env = {name: value for name, value in os.environ.items() if name not in ("SDGBENCH_CACHE", "XDG_CACHE_HOME")}
    path = os.pathsep.join(filter(None, [str(tmp_path), env.get("PYTHONPATH")]))
    env |= {"TMPDIR": str(temporary), "HOME": os.devnull, "PYTHONPATH": path}  # not even root can write there
    done = subprocess.run([SDGBENCH, *ONE_RUN, "--store", store.folder], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    assert f"so the cache is {temporary}/sdgbench-cache-{os.getuid()}" in done.stderr
    assert [record.state for record in read_records(store).values()] == ["finished"]
    assert list(temporary.glob("ray/session_2*/logs/raylet.out"))


@pytest.mark.slow
def test_a_ray_that_does_not_start_gives_one_line_and_leaves_no_process(monkeypatch):
    from ray._private import node

    from sdgbench.orchestrator.execution.ray.connection import local_ray

    def time_out(*arguments, **options):
        raise Exception("The current node timed out during startup. This could happen because")

    monkeypatch.setattr(node.Node, "start_raylet", time_out)
    before = psutil.Process().children(recursive=True)
    with (
        pytest.raises(HaltError, match=r"^Ray did not start: .* during startup\. .*--executor local$"),
        local_ray(Node("here", 1, 0)),
    ):
        pass
    new = [each for each in psutil.Process().children(recursive=True) if each not in before]
    assert psutil.wait_procs(new, 20)[1] == []


@pytest.mark.slow
def test_no_garbage_holds_a_reference_of_rays_when_it_shuts_down(monkeypatch):
    """Ray exits with status 1 if any thread collects one just then, as the one that writes to MLflow may."""
    from sdgbench.orchestrator.execution.ray.connection import local_ray, ray

    shutdown, left = ray.shutdown, []
    with local_ray(Node("here", 1, 0)):
        trial = mock.Mock(result=ray.put(1))
        trial.itself, garbage = trial, weakref.ref(trial)
        monkeypatch.setattr(ray, "shutdown", lambda: (left.append(garbage()), shutdown()))
        del trial
    assert left == [None]


def test_a_full_temporary_folder_is_named_before_training(command, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(100, 100, 0))
    done = command(*ONE_RUN)
    assert done.returncode == 1
    assert f"the disk that holds {tmp_path} on" in done.stderr
    assert "set TMPDIR" in done.stderr
    assert not (tmp_path / "sdgbench-store").exists()


def test_a_temporary_folder_that_fills_up_under_a_checkpoint_is_named(command, monkeypatch, store):
    plain = Path.open

    def onto_a_full_disk(path, *arguments, **options):
        is_checkpoint = path.name.startswith("checkpoint.pt")
        return plain(Path("/dev/full") if is_checkpoint else path, *arguments, **options)

    monkeypatch.setattr(Path, "open", onto_a_full_disk)
    options = ["--executor", "local", "--checkpoint-every", "0", "--retries", "0", "--store", store.folder]
    assert command(*ONE_RUN, *options).returncode == 1
    (record,) = read_records(store).values()
    assert record.error.startswith(f"the disk that holds {tempfile.gettempdir()} on")


def test_a_full_disk_leaves_the_earlier_report_as_it_was(command, monkeypatch, store, tmp_path):
    def files():
        return {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}

    report = ["report", "table-11", "--store", store.folder, "--out", "out"]
    assert command(*report, "--scale", "smoke").returncode == 0
    earlier, plain = files(), Path.write_bytes

    def until_full(path, content):
        if path.name.startswith("runs.parquet"):
            plain(path, content[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return plain(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_full)
    done = command(*report, "--scale", "small")
    assert done.returncode == 1
    assert done.stderr == f"error: cannot write the report to {tmp_path}/out: its disk is full\n"
    assert files() == earlier
