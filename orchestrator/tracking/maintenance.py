"""Deleting runs, weights and checkpoints. All of that needs the store's lock."""

from collections.abc import Collection, Iterable
from pathlib import Path

from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.tracking.files.retraining import Retraining
from sdgbench.orchestrator.tracking.files.run_files import delete_run_files, run_files
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.mlflow import recovery
from sdgbench.orchestrator.tracking.records import RunRecord


def drop_stale_files(
    store: Store, runs: Iterable[PlannedRun], to_do: Collection[str], records: dict[str, RunRecord]
) -> None:
    """Lest the files of a deleted run, or of an attempt that did not end, pass for those of the next."""
    weights, checkpoints = weights_by_run(store), set(store.folder.glob("checkpoints/*"))
    for run in runs:
        run_id, record = run.spec.id, records.get(run.spec.id)
        if checkpoints and (record is None or run_id not in to_do):
            store.checkpoint(run_id).unlink(missing_ok=True)
        if run_id in weights and (record is None or record.state != "finished"):
            # Weights that the next attempt replaces stay until then, as their run may only have lost its record.
            replaced = store.weights(run_id) if run.keep_weights else None
            _delete_weights(store, [path for path in weights[run_id] if path != replaced])


def prune(store: Store, run_ids: Collection[str]) -> None:
    """Delete their weights. It writes nothing while no launch is running, so that it works on a full disk."""
    store.tell_changed(run_ids)
    weights = weights_by_run(store)
    _delete_weights(store, [path for run_id in run_ids for path in weights.get(run_id, ())])


def delete(store: Store, run_ids: Collection[str]) -> None:
    records = recovery.recover(store)  # or else results that still wait would bring a run back
    store.tell_changed(run_ids)
    for run_id in run_ids:
        Retraining(store, run_id).discard()
    recovery.forget(store, [records[run_id] for run_id in run_ids if run_id in records])
    prune(store, run_ids)
    files = run_files(store)
    delete_run_files(store, [file for run_id in run_ids for file in files[run_id]])


def size_of(store: Store, run_ids: Collection[str], only_weights: bool) -> int:
    files = weights_by_run(store) if only_weights else run_files(store)
    paths = (store.folder / file for run_id in run_ids for file in files.get(run_id, ()))
    return sum(path.stat().st_size for path in paths if path.is_file())


def weights_by_run(store: Store) -> dict[str, list[Path]]:
    """Those that are stored or listed. A run's further weights are named `<id>.<kind>.safetensors`."""
    found: dict[str, list[Path]] = {}
    for path in sorted({*store.weight_files(), *store.listed_weights.owners()}):
        found.setdefault(path.name.partition(".")[0], []).append(path)
    return found


def _delete_weights(store: Store, paths: list[Path]) -> None:
    for path in paths:
        store.listed_weights.remove(path)
        path.unlink(missing_ok=True)
