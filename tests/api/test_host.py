"""A call leaves its host as it was, and the host's settings change no result."""

import os
import re
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
import torch

import sdgbench
from sdgbench.orchestrator.support import host
from tests.api.host_state import changed_since, state

MEDDLING = """
import logging, os, warnings, torch
logging.getLogger().setLevel(1)
warnings.simplefilter("ignore")
os.environ["SET_BY_A_PLUGIN"] = "1"
os.chdir("/")
torch._dynamo.config.recompile_limit = 77
"""


@pytest.fixture
def unusual_torch():
    def enter(held):
        for setter, unusual, usual in [
            (torch.set_default_dtype, torch.float64, torch.float32),
            (torch.set_num_threads, 3, torch.get_num_threads()),
            (torch.set_float32_matmul_precision, "medium", "highest"),
            (lambda value: setattr(torch.backends.cudnn, "benchmark", value), True, False),
            (lambda value: setattr(torch.backends.cudnn, "allow_tf32", value), False, True),
            (lambda value: setattr(torch.backends.mkldnn, "enabled", value), False, True),
        ]:
            setter(unusual)
            held.callback(setter, usual)
        for mode in (torch.no_grad(), torch.inference_mode(), torch.autocast("cpu"), torch.device("meta")):
            held.enter_context(mode)

    return enter


def test_the_hosts_torch_changes_no_weight_and_is_kept(here, tmp_path, unusual_torch):
    plan = sdgbench.plan("demo", seeds=1, only={"row": "CPerb"}, overrides={"steps": 3, "eval_images": 2})
    other = shutil.copytree(here["store"], tmp_path / "other")
    sdgbench.run(plan, **here)
    with ExitStack() as held:
        unusual_torch(held)
        before = state()
        sdgbench.run(plan, **here | {"store": other})
        assert changed_since(before) == []
    name = f"weights/{plan.runs[0].id}.safetensors"
    assert (other / name).read_bytes() == (here["store"] / name).read_bytes()


def test_ctrl_c_is_raised_and_everything_is_put_back(own_method, sweep, here):
    plugin = own_method(MEDDLING + "raise KeyboardInterrupt")
    before = state()
    with pytest.raises(KeyboardInterrupt):
        sdgbench.run(sweep, plugins=plugin, **here)
    assert list(sdgbench.load_runs(here["store"])["state"]) == ["interrupted"]
    assert changed_since(before) == []


def test_after_an_error_everything_is_put_back(tmp_path):
    (plugin := tmp_path / "broken.py").write_text(MEDDLING + "torch.manual_seed(1); 1 / 0")
    before = state()
    with pytest.raises(sdgbench.InputError, match="ZeroDivisionError"):
        sdgbench.plan("demo", plugins=plugin)
    assert changed_since(before) == []


def test_threads_take_turns_with_their_own_plugins(own_method, sweep, here):
    def launch(number):
        plugin = own_method(MEDDLING + str(number), f"mine_{number}.py")
        return sdgbench.run(sweep, plugins=plugin, **here).cells["run_ids"][0][0]

    before = state()
    with ThreadPoolExecutor(2) as pool:
        ids = set(pool.map(launch, range(2)))
    assert len(ids) == 2
    assert changed_since(before) == []
    with pytest.warns(UserWarning, match="code of mine changed"):
        assert set(sdgbench.load_runs(here["store"]).query("state == 'finished'")["id"]) == ids


def test_cells_that_are_read_as_another_thread_begins_a_call_leave_no_warning_filter(own_method, sweep, here):
    result, before = sdgbench.run(sweep, plugins=own_method(), **here), state()

    with ExitStack() as other_call:

        def read_parquet(file):
            with warnings.catch_warnings(action="ignore"):  # as pandas does
                other_call.enter_context(host.left_as_it_was())
            return "cells"

        with mock.patch("pandas.read_parquet", read_parquet):
            assert result.cells == "cells"
    assert changed_since(before) == []


def test_a_password_does_not_stay_in_the_environment(store, monkeypatch):
    from sdgbench.orchestrator.tracking.mlflow import database

    def client(uri):
        raise OSError(f"as {os.environ['MLFLOW_TRACKING_USERNAME']}")

    monkeypatch.setattr(database, "MlflowClient", client)
    before = state()
    with pytest.raises(sdgbench.InputError, match="as me"):
        sdgbench.load_runs(store.folder, "http://me:secret@127.0.0.1:1")
    assert changed_since(before) == []


def test_a_ray_of_the_hosts_is_refused_and_left_running(tmp_path, monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: True)
    monkeypatch.setattr("ray.shutdown", lambda: pytest.fail("shut down"))
    with pytest.raises(sdgbench.InputError, match=r"already connected to Ray.*executor=\"local\""):
        sdgbench.run("demo", store=tmp_path / "new")
    assert list(tmp_path.iterdir()) == []


HOST = """
import logging, os, signal, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tests.api.host_state import LOGGERS, changed_since, state

if sys.argv[1] == "ray first":
    import ray
for name in LOGGERS[:-1]:
    logging.getLogger(name).setLevel(15)
    logging.getLogger(name).addHandler(logging.FileHandler(f"{name}.log", "w"))
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: print("the host's handler"))
before = state()

import sdgbench

def run(**more):
    return sdgbench.run("demo", scale="smoke", seeds=1, only={"row": "ERM"}, store="store", device="cpu", **more)

def interrupt():
    while not list(Path("store/checkpoints").glob("*.pt")):
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGINT)

with ThreadPoolExecutor() as pool:
    assert pool.submit(run).result().unfinished == []
assert changed_since(before) == [], changed_since(before)
signal.raise_signal(signal.SIGTERM)

threading.Thread(target=interrupt, daemon=True).start()
try:
    run(overrides={"steps": 100_000}, checkpoint_every=0)
except KeyboardInterrupt:
    print(*sdgbench.load_runs("store")["state"])
sdgbench.report("demo", store="store", out="out")
assert changed_since(before) == [], changed_since(before)
logging.error("still open")
assert "still open" in Path(".log").read_text()
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("strace") or os.geteuid() != 0, reason="needs strace, and root for a namespace")
@pytest.mark.parametrize("order", ["sdgbench first", "ray first"])
def test_through_ray_from_a_thread_and_with_ctrl_c_it_stays_on_loopback(store, tmp_path, order):
    # In a network namespace with no way out, so that a regression shows in the trace and reaches nobody.
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    traced = ["strace", "-f", "--seccomp-bpf", "-o", "trace", "-e", "trace=bind,connect,sendto"]
    ours = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "MLFLOW_", "DO_NOT_TRACK"))}
    ours["RAY_worker_niceness"] = "0"
    done = subprocess.run(
        [*isolated, *traced, sys.executable, "-c", HOST, order],
        cwd=tmp_path,
        env=ours | {"PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == ["the host's handler", "finished interrupted"]
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text()))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
