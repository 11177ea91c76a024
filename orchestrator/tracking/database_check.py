"""Whether a store's SQLite file is there and whole. SQLite reads past much damage, and then leaves rows out.

The file can have no checksum, since the MLflow UI writes to it too. This imports no MLflow, which takes seconds.
"""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

from sdgbench.orchestrator.checksums import MISSING, DamagedError
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.tracking.store import TAG, Store

# Curves take most of the file, so a command that reads none is spared their check.
_WITHOUT_CURVES = ("alembic_version", "experiments", "experiment_tags", "runs", "tags", "latest_metrics")
_SIGNS_OF_RUNS = ("launches/[!.]*.json", "weights/[!.]*", "checkpoints/[!.]*", "artifacts/*/*/artifacts")
_PATIENCE = 20  # seconds to wait for a writer, as MLflow does
_ADVICE = (
    "It holds the scores of all runs, so nothing can be reported or trained here. Nothing was changed. "
    "Put back a copy of the file, or else train again with another --store."
)


def check(store: Store, curves: bool = False) -> None:
    """The structure of the tables that hold the runs, or with `curves` of the whole file."""
    pragmas = ["quick_check"] if curves else [f"quick_check({table})" for table in _WITHOUT_CURVES]
    with _opened(store) as database:
        if database:
            _require_ok(store, database, pragmas)
            # A long text is no part of the structure. JSON holds no zero byte.
            zeroed = "SELECT 1 FROM tags WHERE key = ? AND instr(CAST(value AS BLOB), x'00')"
            if database.execute(zeroed, [f"{TAG}spec"]).fetchone():
                raise DamagedError(store.database, "is damaged (a run's settings are overwritten)", _ADVICE)


def check_thoroughly(store: Store) -> None:
    """Also compares each row with its indexes. One of those holds a copy of every point of every curve."""
    check(store)
    with _opened(store) as database:
        if database:
            _require_ok(store, database, ["integrity_check"])


def check_scores(store: Store, mlflow_ids: Collection[str]) -> None:
    """MLflow keeps a run's last scores twice, so that a changed digit shows."""
    unmatched = """
        SELECT key FROM latest_metrics AS last WHERE run_uuid = ? AND NOT EXISTS (
            SELECT 1 FROM metrics WHERE (key, timestamp, step, run_uuid, value)
                = (last.key, last.timestamp, last.step, last.run_uuid, last.value))"""
    with _opened(store) as database:
        for mlflow_id in mlflow_ids if database else ():
            if database and (found := database.execute(unmatched, [mlflow_id]).fetchall()):
                problem = f"is damaged (the two copies of {found[0][0]} differ in MLflow run {mlflow_id})"
                raise DamagedError(store.database, problem, "Delete that run in `sdgbench ui`, and train it again.")


def _require_ok(store: Store, database: sqlite3.Connection, pragmas: list[str]) -> None:
    for pragma in pragmas:
        if database.execute(f"PRAGMA {pragma}").fetchall() != [("ok",)]:
            raise DamagedError(store.database, "is damaged (it fails SQLite's check)", _ADVICE)


@contextmanager
def _opened(store: Store) -> Iterator[sqlite3.Connection | None]:
    """None where the runs are kept elsewhere, or none was ever stored."""
    file = store.database
    if not store.is_embedded or store.is_redirected:
        yield None
    elif not file.exists() or not file.stat().st_size:
        if any(any(store.folder.glob(sign)) for sign in _SIGNS_OF_RUNS):
            raise DamagedError(file, "is empty" if file.exists() else MISSING, _ADVICE)
        yield None
    else:
        with explained(store), closing(sqlite3.connect(file, _PATIENCE)) as database:
            yield database


@contextmanager
def explained(store: Store) -> Iterator[None]:
    """Around every use of the file that bypasses MLflow."""
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        # The others are about this moment or this user, such as a lock or a permission.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise InputError(f"cannot use {store.database}: {error}") from None
        raise DamagedError(store.database, f"is damaged ({error})", _ADVICE) from None
