"""Whether a store's SQLite file is there and whole. SQLite reads past much damage, and then leaves rows out.

The file can have no checksum, since the MLflow UI writes to it too. This imports no MLflow, which takes seconds.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from sdgbench.orchestrator.support.checksums import MISSING, DamagedError
from sdgbench.orchestrator.tracking.files.store import TAG, Store
from sdgbench.orchestrator.tracking.mlflow import internals as mlflow_internals

_SIGNS_OF_RUNS = ("launches/[!.]*.json", "weights/[!.]*", "checkpoints/[!.]*", "artifacts/*/*/artifacts")
_CHECKED: WeakKeyDictionary[Store, set[tuple[object, str]]] = WeakKeyDictionary()
_ADVICE = (
    "It holds the scores of all runs, so nothing can be reported or trained here. Nothing was changed. "
    "Put back a copy of the file, or else train again with another --store."
)


def check(store: Store, curves: bool = False) -> None:
    """The structure of the tables that hold the runs. Curves take most of the file, so their check is a choice."""
    if not _has_database(store):
        return
    # A report asks several times. A file that was written to since has another state.
    found = store.database.stat()
    state = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    done = _CHECKED.setdefault(store, set())
    with explained(store):
        if (state, "runs") not in done:
            mlflow_internals.check_structure(store.database, "runs")
            # A long text is no part of the structure. JSON holds no zero byte.
            if mlflow_internals.has_zero_byte(store.database, f"{TAG}spec"):
                raise DamagedError(store.database, "is damaged (a run's settings are overwritten)", _ADVICE)
            done.add((state, "runs"))
        if curves and (state, "curves") not in done:
            mlflow_internals.check_structure(store.database, "curves")
            done.add((state, "curves"))


def check_thoroughly(store: Store) -> None:
    """Also compares each row with its indexes. One of those holds a copy of every point of every curve."""
    check(store)
    if _has_database(store):
        with explained(store):
            mlflow_internals.check_structure(store.database, "indexes")


def check_scores(store: Store, mlflow_ids: Collection[str]) -> None:
    """MLflow keeps a run's last scores twice, so that a changed digit shows."""
    with explained(store):
        if _has_database(store) and (found := mlflow_internals.unmatched_score(store.database, mlflow_ids)):
            mlflow_id, key = found
            problem = f"is damaged (the two copies of {key} differ in MLflow run {mlflow_id})"
            raise DamagedError(store.database, problem, "Delete that run in `sdgbench ui`, and train it again.")


def _has_database(store: Store) -> bool:
    """False where the runs are kept elsewhere, or none was ever stored."""
    file = store.database
    if not store.is_embedded or store.is_redirected:
        return False
    if file.exists() and file.stat().st_size:
        return True
    if any(any(store.folder.glob(sign)) for sign in _SIGNS_OF_RUNS):
        raise DamagedError(file, "is empty" if file.exists() else MISSING, _ADVICE)
    return False


@contextmanager
def explained(store: Store) -> Iterator[None]:
    """Around every use of the file that bypasses MLflow."""
    try:
        yield
    except mlflow_internals.CorruptError as error:
        raise DamagedError(store.database, f"is damaged ({error})", _ADVICE) from None
