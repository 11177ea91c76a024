"""The files that a store keeps for its runs outside MLflow, such as weights and checkpoints.

They are found by their names, `<folder>/<run id>...`, so a new kind needs no word here to be merged.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from sdgbench.orchestrator.tracking.files.store_files import StoreFiles

_OTHER_FOLDERS = {"artifacts", "datasets", "drivers", "launches", "lost+found", "retraining", "runs", "spool"}
_RUN_ID = re.compile(r"[0-9a-f]{16}(?![0-9a-f])")


def run_files(store: StoreFiles) -> defaultdict[str, list[Path]]:
    """By run id, as paths from the store's folder."""
    found: defaultdict[str, list[Path]] = defaultdict(list)
    for folder in sorted(store.folder.glob("[!.]*/")):
        for entry in sorted(folder.iterdir()) if folder.name not in _OTHER_FOLDERS else ():
            if run_id := _RUN_ID.match(entry.name):
                files = [path for path in (entry, *entry.rglob("*")) if path.is_file() and path.suffix != ".partial"]
                found[run_id[0]] += [path.relative_to(store.folder) for path in files]
    return found


def delete_run_files(store: StoreFiles, files: Iterable[Path]) -> None:
    for path in (store.folder / file for file in files):
        store.listed_weights.remove(path)
        path.unlink()
