"""Deleting weights and checkpoints. All of it needs the store's lock."""

from collections.abc import Collection, Sequence
from pathlib import Path

from sdgbench.orchestrator.errors import choose
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.planning.sweep.names import file_sweep_name, is_path, spelled_out
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.records import RunRecord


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


def _weights_by_run(store: Store) -> dict[str, list[Path]]:
    """Those that are stored or listed. A run's further weights are named `<id>.<kind>.safetensors`."""
    found: dict[str, list[Path]] = {}
    for path in sorted({*store.weight_files(), *store.listed_weights.owners()}):
        found.setdefault(path.name.partition(".")[0], []).append(path)
    return found


def _delete_weights(store: Store, paths: list[Path]) -> int:
    freed = sum(path.stat().st_size for path in paths if path.is_file())
    for path in paths:
        store.listed_weights.remove(path)
        path.unlink(missing_ok=True)
    return freed
