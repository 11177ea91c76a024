"""Signals, sockets and the UI, with real processes."""

import json
import os
import re
import shutil
import signal
import subprocess
import urllib.request

import pytest

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking.records import read_records
from tests.support import client, free_port, mlflow_runs, record_launch, sdgbench, started, wait_for

pytestmark = pytest.mark.slow


def training(store):
    runs = client(store.folder).search_runs(["1"])
    return [run for run in runs if run.info.status == "RUNNING" and run.data.metrics]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_launch_leaves_nothing_running_and_goes_on_later(store, tmp_path, stop):
    line = ("run", "demo", "--only", "row=CPerb", "--seeds", 1, "--set", "steps=150", "--store", store.folder)
    # Under nohup, the launch would rightly go on ignoring SIGHUP.
    with started(*line, prefix=("env", "--default-signal=HUP"), start_new_session=True) as driver:
        wait_for(lambda: training(store))
        children = driver.children(recursive=True)
        (os.kill if stop == signal.SIGTERM else os.killpg)(driver.pid, stop)  # a terminal signals its whole group
        assert driver.wait(120) == 1
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), 30)
    assert [record.state for record in read_records(store).values()] == ["interrupted"]

    sdgbench(*line, cwd=tmp_path)
    (run,) = mlflow_runs(store.folder, "demo")
    history = client(store.folder).get_metric_history(run.info.run_id, "loss/total")
    assert sorted(point.step for point in history) == list(range(3, 151, 3))


@pytest.mark.skipif(not shutil.which("strace") or os.geteuid() != 0, reason="needs strace, and root for a namespace")
def test_a_launch_touches_loopback_only_and_reuses_its_workers(tmp_path):
    # In a network namespace with no way out, so that a regression shows in the trace and reaches nobody.
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    traced = ["strace", "-f", "--seccomp-bpf", "-o", "trace", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg,openat"]
    ours = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "MLFLOW_", "DO_NOT_TRACK"))}
    ours["RAY_worker_niceness"] = "0"
    line = ("run", "demo", "--scale", "smoke", "--device", "cpu")
    sdgbench(
        *line, cwd=tmp_path, prefix=["taskset", "-c", str(min(os.sched_getaffinity(0))), *isolated, *traced], env=ours
    )
    trace = (tmp_path / "trace").read_text()
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', trace))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in trace
    # The driver and one worker each load the bundled digits once for each of the five domains, for twelve runs.
    assert trace.count("digits.csv.gz") == 2 * 5


def test_the_ui_serves_the_runs_and_artifacts_of_a_moved_store(store, tmp_path):
    record_launch(store, make_plan(["demo"], seeds=1, only=["row=ERM"]), lambda run: 42)
    (record,) = read_records(store).values()
    port = free_port()

    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())

    def get(path, data=None, **headers):
        """The page, or else the status."""
        try:
            with browser.open(urllib.request.Request(f"http://127.0.0.1:{port}/{path}", data, headers)) as reply:
                return reply.read()
        except OSError as error:
            return getattr(error, "code", None)

    moved = store.folder.rename(tmp_path / "moved here")
    with started("ui", "--store", moved, "--port", port, stderr=subprocess.PIPE, text=True) as server:
        token = next(filter(None, (re.search(r"\?token=(\w+)#/experiments", line) for line in server.stderr)))[1]
        run = f"api/2.0/mlflow/runs/get?run_id={record.mlflow_id}"
        delete = "api/2.0/mlflow/runs/delete", json.dumps({"run_id": record.mlflow_id}).encode()
        assert [wait_for(lambda: get("")), get(run), get(*delete), get("?token=%C3%A9")] == [403] * 4
        assert b"accuracy" in get(run, Authorization=f"Bearer {token}")
        assert b"<title>MLflow</title>" in get(f"?token={token}")
        assert get(*delete, Origin="http://127.0.0.1:1") == 403
        metrics = json.loads(get(f"api/2.0/mlflow/runs/get?run_id={record.mlflow_id}"))["run"]["data"]["metrics"]
        assert {metric["value"] for metric in metrics} == {42}
        assert json.loads(get(f"get-artifact?path=spec.json&run_uuid={record.mlflow_id}"))["source"] == "plain"
        assert (
            "Choose another --port"
            in sdgbench("ui", "--store", "moved here", "--port", port, cwd=tmp_path, status=2).stderr
        )
        server.terminate()
        server.wait(60)
        wait_for(lambda: get("") is None, 30)
