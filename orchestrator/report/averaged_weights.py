"""Which of a run's stored weight averages a user means."""

from pathlib import Path

from sdgbench.orchestrator.errors import InputError, fold
from sdgbench.orchestrator.tracking.files.store import Store


def averaged_file(store: Store, run_id: str, typed: str) -> tuple[str, Path]:
    """Its key and its file, by its name, such as `ema`, or by its key."""
    files = store.averaged_weights().get(run_id, {})
    meant = [key for key in files if fold(typed) in (fold(key), fold(key.rpartition("-")[0]))]
    if len(meant) == 1:
        return meant[0], files[meant[0]]
    listed = ", ".join(_with_rows(store, run_id, key) for key in meant or files)
    if meant:
        raise InputError(f"the run {run_id} has {len(meant)} averages by {typed}. Give one of: {listed}")
    raise InputError(
        f"the run {run_id} has no stored average {typed!r}. It has {listed or 'none'}. An average's weights are stored "
        "if a row asks for it, in a sweep with `keep_weights: true` and at another scale than smoke."
    )


def _with_rows(store: Store, run_id: str, key: str) -> str:
    rows = dict.fromkeys(
        cell.row
        for layout in store.layouts()
        for cell in layout.cells
        for readings in cell.seeds.values()
        if any(reading.run == run_id and reading.scores[0].startswith(f"{key}/") for reading in readings)
    )
    return f"{key} ({'; '.join(rows)})" if rows else key
