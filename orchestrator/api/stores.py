"""What the commands do with a store without planning. `status` and `logs` come here, so it imports no torch."""

import secrets
from pathlib import Path

from sdgbench.orchestrator.launch.running import LaunchState, read_state
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.tracking.files import verification
from sdgbench.orchestrator.tracking.files.spool import waiting_note
from sdgbench.orchestrator.tracking.files.store import Store as Store
from sdgbench.orchestrator.tracking.records import RunRecord, read_records
from sdgbench.orchestrator.tracking.run_choice import choose_run


def open_store(folder: Path, tracking_uri: str | None = None) -> Store:
    """Refuses a folder that holds no store."""
    return Store.existing(folder, tracking_uri)


def stored_runs(store: Store) -> dict[str, RunRecord]:
    """By id. Says so if some results have not reached MLflow yet."""
    for line in waiting_note(store):
        say(line)
    return read_records(store)


def run_logs(store: Store, run_id: str) -> tuple[RunRecord, dict[str, str]]:
    """The run, and each text that it left, under its title."""
    from sdgbench.orchestrator.tracking.logs import read_logs  # imports MLflow

    records = stored_runs(store)
    record = records[choose_run(run_id, records)]
    return record, read_logs(store, record)


def launch_states(store: Store) -> list[LaunchState]:
    """Of those whose trials have started. From their own files, since MLflow may be slow or away."""
    return [state for driver in store.drivers() if (state := read_state(driver.progress))]


def verify(folder: Path, tracking_uri: str | None) -> verification.Findings:
    """Takes a folder, since a damaged store may not open, and `train`'s folder is no store."""
    return verification.verify(folder, tracking_uri)


def serve_ui(store: Store, port: int) -> None:
    from sdgbench.orchestrator.tracking.mlflow import ui  # imports MLflow

    ui.get_ready(store, port)
    token = secrets.token_hex(24)
    say("In a few seconds, the MLflow UI will show each dataset's runs:")
    for dataset, address in ui.addresses(store, port, token).items():
        say(f"  {dataset}: {address}")
    ui.serve(store, port, token)
