"""Changing a store between launches. All of it needs the store's lock. MLflow is imported only for a change."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Literal

from sdgbench.orchestrator.errors import choose
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.planning.sweep.names import file_sweep_name, is_path, spelled_out
from sdgbench.orchestrator.tracking.files.run_files import delete_run_files, run_files
from sdgbench.orchestrator.tracking.files.spool import Spool
from sdgbench.orchestrator.tracking.files.store import TAG, Store
from sdgbench.orchestrator.tracking.mlflow import database_check
from sdgbench.orchestrator.tracking.mlflow.internals import experiments_directly
from sdgbench.orchestrator.tracking.records import MERGING, RunRecord, read_records


def recover(store: Store) -> dict[str, RunRecord]:
    """Put right what the last driver left, however it ended. Returns the records."""
    if store.is_redirected:
        read_records(store)  # refuses an address that lacks the store's runs
    for partial in [*store.folder.glob("*.partial"), *store.folder.glob("*/*.partial")]:
        partial.unlink()
    if not _is_ready_without_mlflow(store):
        from sdgbench.orchestrator.tracking.mlflow.database import prepare

        prepare(store)
    store.remember_address()
    if Spool(store.spool):
        from sdgbench.orchestrator.tracking.mlflow.spool_uploader import deliver_waiting

        deliver_waiting(store)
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
    """Mark the runs that did not end as interrupted. Returns the records."""
    records = read_records(store, driven=False)
    for path in set(_weight_files(store)).difference(store.listed_weights.owners()):
        if (record := records.get(path.name.partition(".")[0])) and record.state == "finished":
            store.listed_weights.add(path)
    _change(store, [each for each in records.values() if each.is_open], "KILLED")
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


def drop_stale_files(store: Store, plan: RunPlan, to_do: Collection[str], records: dict[str, RunRecord]) -> None:
    """Lest the files of a deleted run, or of an attempt that did not end, pass for those of the next."""
    weights, checkpoints = _weights_by_run(store), set(store.folder.glob("checkpoints/*"))
    for run in plan.runs:
        run_id, record = run.spec.id, records.get(run.spec.id)
        if checkpoints and (record is None or run_id not in to_do):
            store.checkpoint(run_id).unlink(missing_ok=True)
        if run_id in weights and (record is None or record.state != "finished"):
            # Weights that the next attempt replaces stay until then, as their run may only have lost its record.
            replaced = store.weights(run_id) if run.keep_weights else None
            _delete_weights(store, [path for path in weights[run_id] if path != replaced])


def prune(store: Store, sweeps: Sequence[str]) -> tuple[int, int]:
    """Delete the weights of these sweeps' runs, at every scale, or of all runs. Returns the runs and bytes freed."""
    files = _weights_by_run(store)
    if sweeps:
        layouts = store.layouts()
        launched = [layout.sweep for layout in layouts]
        # `paper` may name tables that were never launched.
        typed = [name for name in spelled_out(sweeps) if name in sweeps or name in launched]
        names = [choose("launched sweep", file_sweep_name(name) if is_path(name) else name, launched) for name in typed]
        cells = [cell for layout in layouts if layout.sweep in names for cell in layout.cells]
        ids = {run for cell in cells for seed in cell.seeds.values() for r in seed for run in (r.run, r.parent)}
        searches = [search for layout in layouts if layout.sweep in names for search in layout.searches.values()]
        ids |= {run for search in searches for each in search.candidates for run in (each.run, each.parent)}
        files = {run_id: paths for run_id, paths in files.items() if run_id in ids}
    count = sum(any(path.exists() for path in paths) for paths in files.values())
    return count, _delete_weights(store, [path for paths in files.values() for path in paths])


def _weight_files(store: Store) -> list[Path]:
    return list(store.folder.glob("weights/[!.]*.safetensors"))


def _weights_by_run(store: Store) -> dict[str, list[Path]]:
    """Those that are stored or listed. A run's further weights are named `<id>.<kind>.safetensors`."""
    found: dict[str, list[Path]] = {}
    for path in sorted({*_weight_files(store), *store.listed_weights.owners()}):
        found.setdefault(path.name.partition(".")[0], []).append(path)
    return found


def _delete_weights(store: Store, paths: list[Path]) -> int:
    freed = sum(path.stat().st_size for path in paths if path.is_file())
    for path in paths:
        store.listed_weights.remove(path)
        path.unlink(missing_ok=True)
    return freed
