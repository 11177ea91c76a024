"""Fixtures import torch and MLflow themselves, since the process that hands out the tests needs neither."""

import functools
import gc
import os
import shutil
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

from sdgbench.orchestrator.cli.app import main
from sdgbench.orchestrator.tracking.files.store import Store  # also switches off Ray's and MLflow's telemetry
from tests import miniature

DATA = os.environ.get("SDGBENCH_DATA")

# As the command does: collecting among the million objects of torch and MLflow would take much of the time.
gc.set_threshold(200_000)

# At Ray's own low priority, its workers would starve beside the other test that runs.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()


def pytest_sessionfinish():
    gc.freeze()  # pytest and Python would each collect several times more on their way out


@pytest.fixture(scope="session")
def real_data():
    if not DATA:
        pytest.skip("needs real PACS and CIFAR: set SDGBENCH_DATA")
    return Path(DATA).resolve()


@pytest.fixture(scope="session")
def real_lists(real_data):
    if not (real_data / "lists").is_dir():
        pytest.skip("needs the datasets' real file names in $SDGBENCH_DATA/lists")
    return real_data / "lists"


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Keeps every test away from the user's own cache, store and data."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SDGBENCH_CACHE", str(folder))
        patch.delenv("SDGBENCH_STORE", raising=False)
        patch.delenv("SDGBENCH_TRACKING_URI", raising=False)
        patch.delenv("SDGBENCH_DATA", raising=False)
        yield folder


@pytest.fixture(scope="session", autouse=True)
def no_needless_waiting():
    """Nothing in this process outlives a power cut, and the bundled digits do not change between tests."""
    from sklearn import datasets
    from sqlalchemy import Engine, event

    @event.listens_for(Engine, "connect")
    def without_sync(connection, _):
        if isinstance(connection, sqlite3.Connection):
            connection.execute("PRAGMA synchronous = OFF")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda file: None)
        patch.setattr(datasets, "load_digits", functools.cache(datasets.load_digits))
        yield


@pytest.fixture(autouse=True)
def shipped_parts_only():
    """A test may load plugins in this process."""
    from sdgbench.orchestrator.registry import plugins

    yield
    if plugins.ORIGINS:
        plugins.load_all(())


@pytest.fixture
def sweep_file(tmp_path):
    def write(content, name="mine.yaml"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return str(path)

    return write


@pytest.fixture
def tiny_pacs(tmp_path):
    return miniature.pacs(tmp_path / "data")


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from sdgbench.orchestrator.tracking.mlflow import database

    store = Store(tmp_path_factory.mktemp("empty") / "store")
    with store.write_lock():
        database.prepare(store)
    return store.folder


@pytest.fixture
def store(empty_store, tmp_path):
    """A real store with no runs. Copying one is faster than making one."""
    return Store(shutil.copytree(empty_store, tmp_path / "store"))


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `sdgbench` in this process, from a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sdgbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code, *capsys.readouterr())

    return run
