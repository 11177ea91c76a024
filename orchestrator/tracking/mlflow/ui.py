"""The MLflow UI on a store."""

import os
import socket
from contextlib import suppress

import uvicorn

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.defaults import UI_HOST
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.mlflow import database, descriptions, internals
from sdgbench.orchestrator.tracking.mlflow.ui_token import behind_token
from sdgbench.orchestrator.tracking.mlflow.writer import Writer
from sdgbench.orchestrator.tracking.records import read_records

# Without this, a fresh browser shows pages about language models. A click on an experiment drops it.
_MODEL_TRAINING = "workflowType=machine_learning"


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
    with database.explained(store):
        experiments = database.experiments(database.connect(store), store)
    if any(map(descriptions.lacks_examples, experiments.values())) and not store.has_driver():
        with suppress(InputError), store.write_lock():  # a store that is busy or read-only can still be shown
            records = read_records(store)
            Writer(store, records).label([], records)


def addresses(store: Store, port: int, token: str) -> dict[str, str]:
    """The page of runs of each dataset; or the list of experiments, while there is none."""
    with database.explained(store):
        experiments = database.experiments(database.connect(store), store)
    root = f"http://{UI_HOST}:{port}/?token={token}#/experiments"
    return {
        dataset: f"{root}/{experiment.experiment_id}/runs?{_MODEL_TRAINING}"
        for dataset, experiment in sorted(experiments.items())
        if experiment.lifecycle_stage == "active"
    } or {"no runs yet": f"{root}?{_MODEL_TRAINING}"}


def serve(store: Store, port: int, token: str) -> None:
    """Until a signal ends it."""
    os.chdir(store.folder)
    app = behind_token(internals.server_app(store.address, store.artifacts.as_uri()), token, port)
    uvicorn.run(app, host=UI_HOST, port=port, log_level="warning", ws="none")
