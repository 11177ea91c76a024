"""Repairing a store after a launch or a merge. All of it needs the lock. MLflow is imported only for a change."""

from collections.abc import Iterable
from typing import Literal

from sdgbench.orchestrator.tracking.files.retraining import ended_retrainings
from sdgbench.orchestrator.tracking.files.run_files import delete_run_files, run_files
from sdgbench.orchestrator.tracking.files.spool import Spool
from sdgbench.orchestrator.tracking.files.store import TAG, Store
from sdgbench.orchestrator.tracking.mlflow import database_check
from sdgbench.orchestrator.tracking.mlflow.internals import experiments_directly
from sdgbench.orchestrator.tracking.records import MERGING, RunRecord, read_records


def recover(store: Store) -> dict[str, RunRecord]:
    """Put right what earlier launches left, however they ended. Claimed runs are left alone. Returns the records."""
    if store.is_redirected:
        read_records(store)  # refuses an address that lacks the store's runs
    if not (claimed := store.claimed()):  # or else some are still being written
        for partial in [*store.folder.glob("*.partial"), *store.folder.glob("*/*.partial")]:
            partial.unlink()
    if not _is_ready_without_mlflow(store):
        from sdgbench.orchestrator.tracking.mlflow.database import prepare

        prepare(store)
    store.remember_address()
    for retraining in ended_retrainings(store, claimed):
        retraining.replace_stored(Spool(store.spool).add)
    if Spool(store.spool, claimed):
        from sdgbench.orchestrator.tracking.mlflow.spool_uploader import deliver_waiting

        deliver_waiting(store, claimed)
    return _without_half_merged(store, close_open_runs(store))


def _without_half_merged(store: Store, records: dict[str, RunRecord]) -> dict[str, RunRecord]:
    """Delete what a killed merge was copying, lest another training go on in it."""
    if half := [record for record in records.values() if MERGING in record.tags]:
        files = run_files(store)
        delete_run_files(store, [file for record in half for file in files[record.id]])
        forget(store, half)
    return {run_id: record for run_id, record in records.items() if MERGING not in record.tags}


def _is_ready_without_mlflow(store: Store) -> bool:
    """Whether it has a database of its own, of this MLflow's schema, and has not moved."""
    if not store.is_embedded or store.is_redirected or not store.database.exists():
        return False
    with database_check.explained(store):
        experiments = experiments_directly(store.database)
    ours = [(each, each.tags[f"{TAG}dataset"]) for each in experiments or () if f"{TAG}dataset" in each.tags]
    return bool(ours) and all(each.artifact_location == store.artifact_root(dataset) for each, dataset in ours)


def close_open_runs(store: Store) -> dict[str, RunRecord]:
    """Mark the runs that did not end, and are not claimed, as interrupted. Returns the records."""
    claimed, records = store.claimed(), read_records(store)
    for path in set(store.weight_files()).difference(store.listed_weights.owners()):
        if (
            (record := records.get(path.name.partition(".")[0]))
            and record.state == "finished"
            and record.id not in claimed
        ):
            store.listed_weights.add(path)
    _change(store, [each for each in records.values() if each.is_open and each.id not in claimed], "KILLED")
    return records


def forget(store: Store, records: Iterable[RunRecord]) -> None:
    """As the MLflow UI deletes: the runs count as missing, and MLflow can still restore them."""
    _change(store, list(records), "deleted")


def _change(store: Store, records: list[RunRecord], to: Literal["KILLED", "deleted"]) -> None:
    if not records:
        return
    from sdgbench.orchestrator.tracking.mlflow import database

    with database.explained(store):
        client = database.connect(store)
        for record in records:
            if to == "deleted":
                client.delete_run(record.mlflow_id)
            else:
                client.set_terminated(record.mlflow_id, to)
