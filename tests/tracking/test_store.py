import json
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking.files import locks
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.mlflow import database
from tests.execution.rig import covering, needs_namespaces
from tests.support import LOCAL, client, mlflow_runs, record_launch, sdgbench


def test_the_store_carries_its_format_and_refuses_a_newer_one(store):
    assert json.loads((store.folder / "store.json").read_text()) == {"format": 3}
    (store.folder / "store.json").write_text('{"format": 4}')
    with pytest.raises(InputError, match="store format 4"):
        Store(store.folder)


def test_someone_elses_database_is_left_alone(tmp_path):
    (tmp_path / "mlflow.db").touch()
    with pytest.raises(InputError, match="not an sdgbench store"):
        Store(tmp_path)


def test_a_second_writer_waits_for_the_first(store):
    order = []

    def write():
        with Store(store.folder).write_lock():
            order.append("second")

    with store.write_lock():
        (second := threading.Thread(target=write)).start()
        second.join(0.3)
        order.append("first")
    second.join()
    assert order == ["first", "second"]


def test_the_database_is_safe_on_a_network_filesystem(store):
    with closing(sqlite3.connect(store.database)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_artifacts_follow_a_moved_store(store, tmp_path):
    record_launch(store, make_plan(["demo"], seeds=1, only=["row=ERM"]), lambda run: 50)
    moved = Store(store.folder.rename(tmp_path / "it's 100%41? #1"))
    assert not database.is_prepared(moved)
    database.prepare(moved)
    (run,) = mlflow_runs(moved.folder, "demo")
    assert [file.path for file in client(moved.folder).list_artifacts(run.info.run_id)] == ["spec.json"]
    assert database.is_prepared(moved)
    assert list(tmp_path.iterdir()) == [moved.folder]


def test_two_machines_that_start_at_once_cannot_both_pass_locks_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "node_local_option", lambda folder: "localflock")
    monkeypatch.setattr(socket, "gethostname", lambda: threading.current_thread().name)
    together = threading.Barrier(4)

    def passes(holder):
        together.wait()
        with suppress(InputError):
            locks.become_holder(holder)
            return True
        return False

    with ThreadPoolExecutor(4) as machines:
        assert {sum(machines.map(passes, [tmp_path / f"{number}.txt"] * 4)) for number in range(100)} == {1}


@pytest.mark.slow
@needs_namespaces
@pytest.mark.parametrize("room", ["size=200k", "nr_inodes=1"])
def test_a_full_disk_gives_status_1_at_every_size(tmp_path, room):
    (disk := tmp_path / "disk").mkdir()
    small = covering(disk, size=f"64m,{room}")
    line = "run", "demo", "--scale", "smoke", "--seeds", 1, *LOCAL, "--store", disk / "store"
    said = sdgbench(*line, cwd=tmp_path, prefix=small, status=1).stderr
    assert ("is full" in said, "Traceback" in said) == (True, False), said
