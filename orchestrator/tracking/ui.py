"""The MLflow UI on a store."""

import os
import socket
import sys
from typing import NoReturn

from sdgbench.orchestrator.defaults import UI_HOST
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.tracking import database
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.tracking.store import Store

START_PAGE = "#/experiments?workflowType=machine_learning"  # MLflow's own is about language models


def get_ready(store: Store, port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((UI_HOST, port))
        except OSError as error:
            raise InputError(f"cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
    if not database.is_prepared(store):
        read_records(store)  # refuses an address that is not the store's
        with store.write_lock():
            database.prepare(store)


def serve(store: Store, port: int) -> NoReturn:
    """Become the server, so that signals reach it directly."""
    os.chdir(store.folder)
    # Not as an option, since other users of the machine could read a password there.
    os.environ.update(MLFLOW_BACKEND_STORE_URI=store.address.private, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    options = ["--host", UI_HOST, "--port", str(port), "--workers", "1"]
    options += ["--default-artifact-root", store.artifacts.as_uri(), "--no-serve-artifacts"]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "mlflow", "ui", *options])
