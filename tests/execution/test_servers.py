"""A real MLflow server on a real PostgreSQL, both on loopback."""

import http.client
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking.files.spool import Spool, SpooledEvent
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.mlflow import database, recovery
from sdgbench.orchestrator.tracking.mlflow.reader import read_artifact, read_curves
from sdgbench.orchestrator.tracking.mlflow.writer import Writer
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Finished
from tests.support import LOCAL, free_port, running, sdgbench, wait_for

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
PASSWORD = "s3cret-w0rd"
ONE_RUN = ("--only", "row=CPerb", "--seeds", 1)

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PROGRAMS, reason="needs Debian's postgresql package")]


@pytest.fixture(scope="module")
def postgres():
    """The URI of an empty database."""
    user, port = {"user": "postgres"} if os.geteuid() == 0 else {}, free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, "postgres")
        setup = [PROGRAMS / "initdb", "data", "--username=me", "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run(setup, cwd=folder, check=True, capture_output=True, **user)
        line = (PROGRAMS / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder)
        with running(*line, cwd=folder, stderr=subprocess.DEVNULL, **user) as server:
            ready = [PROGRAMS / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_for(lambda: subprocess.run(ready, check=False).returncode == 0)
            yield f"postgresql://me:{PASSWORD}@127.0.0.1:{port}/postgres"
            server.terminate()


@pytest.fixture
def server(postgres, tmp_path):
    """Serves inside a `with`, each time on the same port and database."""
    port = free_port()

    def answers():
        with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200

    @contextmanager
    def serve(artifacts=tmp_path / "served"):
        line = ["server", "--backend-store-uri", postgres.replace("://", "+psycopg2://"), "--workers", 1]
        line += ["--host", "127.0.0.1", "--port", port, "--artifacts-destination", artifacts]
        env = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        with running(sys.executable, "-m", "mlflow", *line, cwd=tmp_path, env=env, stderr=subprocess.DEVNULL):
            wait_for(answers)
            yield

    serve.port = port
    serve.uri = f"http://me:{PASSWORD}@127.0.0.1:{port}"
    return serve


@contextmanager
def relaying(port, to):
    """Passes connections on. When the block ends, the open ones break and new ones are refused."""
    connections = []

    def pump(source, target):
        with suppress(OSError):
            while chunk := source.recv(2**16):
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection(("127.0.0.1", to))
                connections.extend(pair)
                for ends in (pair, pair[::-1]):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", port)) as listener:
        (accepting := threading.Thread(target=accept, daemon=True)).start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            accepting.join()
            for each in connections:
                with each, suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)


def has_password(folder):
    return any(PASSWORD.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def assert_curves_and_artifacts_can_be_read(store):
    record, *_ = records = list(read_records(store).values())
    history = database.connect(store).get_metric_history(record.mlflow_id, "loss/total")
    assert len(history) > 1
    assert read_curves(store, records, {"loss/total"})[record.id] == {"loss/total": {m.step: m.value for m in history}}
    assert read_artifact(store, record, "routes.png").startswith(b"\x89PNG")
    assert read_artifact(store, record, "exhibits/absent.npz") is None


def test_nothing_is_lost_while_the_server_is_away(project, server, undisturbed, tmp_path):
    def told(words):
        return wait_for(lambda: words in project.log.read_text())

    def run(*options):
        return project.here(*project.line, *options)

    project.line += (*LOCAL, "--seeds", 1)
    uri = server.uri.replace(f":{server.port}", f":{(port := free_port())}")
    reachable = partial(relaying, port, server.port)  # cutting the way to it is quicker than starting it thrice
    project.hold(10)
    with server(), ExitStack() as held:
        with reachable():
            run("--tracking-uri", uri, "--only", "row=CPerb")
            driver = held.enter_context(project.start())  # the store remembers the server
            wait_for(lambda: project.held(10))
        project.hold(20)
        told("MLflow takes no results")
        wait_for(lambda: project.held(20))
        with reachable():
            told("MLflow takes results again")
        project.hold(25)
        wait_for(lambda: project.log.read_text().count("MLflow takes no results") == 2)
        project.hold(None)
        told("Waiting up to")
        driver.terminate()
        assert driver.wait(120) == 1

        with reachable():
            assert "not in MLflow yet" in project.here("status").stderr
            assert "2 stored, 0 to do" in run().stderr
            assert project.has_results_of(undisturbed, 2)
            assert_curves_and_artifacts_can_be_read(Store(project.store))
            assert "own UI" in project.here("ui").stdout
            # Another store on the same server has runs of its own.
            (project.script / "fail-0").touch()
            second = ("--store", "second", "--tracking-uri", uri, "--only", "row=Scripted", "--retries", 0)
            assert "1 to do" in project.here(*project.line, *second, status=1).stderr
            (failed,) = read_records(Store(project.folder / "second"))
            assert "---\nFailing at step 0\n" in project.here("logs", failed, "--store", "second").stdout
            assert project.has_results_of(undisturbed, 2)
    assert len(list(tmp_path.glob("served/*/*/artifacts/spec.json"))) == 3
    assert not has_password(tmp_path)
    assert not (project.store / "mlflow.db").exists()


def test_a_server_that_cannot_keep_artifacts_is_found_out_before_training(project, server, tmp_path):
    (tmp_path / "a file").touch()
    with server(tmp_path / "a file/artifacts"):
        assert "cannot write an artifact" in project.here(*project.line, "--tracking-uri", server.uri, status=2).stderr
        assert read_records(Store(project.store)) == {}


def test_a_database_serves_without_a_server_and_its_password_is_never_kept(project, postgres, tmp_path, ray_folder):
    done = project.run("--tracking-uri", postgres, *ONE_RUN)
    assert len(project.results(postgres)) == 1
    assert_curves_and_artifacts_can_be_read(Store(project.store, postgres))
    refusal = sdgbench("status", "--tracking-uri", postgres.replace("w0rd", "w0rds"), cwd=project.folder, status=2)
    assert "password authentication failed" in refusal.stderr
    assert "1 finished" in sdgbench("status", cwd=project.folder, env=os.environ | {"PGPASSWORD": PASSWORD}).stdout
    assert PASSWORD not in done.stdout + done.stderr + refusal.stderr
    assert not has_password(tmp_path)
    assert list(Path(ray_folder).glob("ray/session_latest/logs/*"))
    assert not has_password(Path(ray_folder))


def test_a_path_too_long_for_the_database_is_found_before_training_and_blocks_nothing(postgres, tmp_path, command):
    def store_with(length):
        """Of the address of a run's artifacts, for which MLflow's table has 200 characters."""
        used = len(f"{tmp_path.as_uri()}//artifacts/demo/{'0' * 32}/artifacts")
        return Store(tmp_path / ("s" * (length - used)), postgres)

    store, (run,) = store_with(201), make_plan(["demo"], seeds=1, only=["row=ERM"]).runs
    done = command("run", "demo", "--store", store.folder, "--tracking-uri", postgres, *ONE_RUN, *LOCAL)
    assert (done.returncode, "1 characters too long" in done.stderr, "Starting" in done.stderr) == (2, True, False)

    # An earlier launch left its results waiting. They are kept until the store has a shorter path.
    store = store_with(201)
    Spool(store.spool).add(SpooledEvent.of(run, Finished(1, {"a": 1.0})))
    with store.write_lock():
        with pytest.raises(database.RefusedError, match="value too long"):
            Writer(store).write(Spool(store.spool).first())
        with pytest.raises(InputError, match="move its folder"):
            recovery.recover(store)
    moved = Store(store.folder.rename(store_with(200).folder), postgres)
    with moved.write_lock():
        assert recovery.recover(moved)[run.spec.id].metrics == {"a": 1}
