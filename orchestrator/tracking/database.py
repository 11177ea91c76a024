"""MLflow's SQLite database inside a store."""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy import URL
from sqlalchemy.exc import DatabaseError

from orchestrator.errors import InputError
from orchestrator.files import replacing
from orchestrator.tracking.store import Store

# MLflow logs a long traceback for each database error that it also raises.
logging.getLogger("mlflow").setLevel(logging.CRITICAL)
logging.getLogger("alembic").setLevel(logging.ERROR)


def uri(database: Path) -> str:
    return URL.create("sqlite", database=str(database)).render_as_string()


def connect(store: Store) -> MlflowClient:
    """The database must exist: MLflow would silently make an empty one."""
    try:
        return MlflowClient(uri(store.database))
    except (MlflowException, DatabaseError) as error:
        raise InputError(f"cannot open {store.database}: {root_cause(error)}") from None


def root_cause(error: BaseException) -> str:
    """SQLite's own words, from under MLflow's and SQLAlchemy's."""
    return root_cause(error.__cause__) if error.__cause__ else str(error).partition("\n")[0]


def prepare(store: Store) -> None:
    """Make the database of a new store, or mend that of a moved one. Needs the store's lock."""
    if not store.database.exists():
        # Making it takes seconds, and MLflow cannot open one that was left half made.
        with replacing(store.database) as partial:
            MlflowClient(uri(partial)).search_experiments()
    _point_artifacts_here(store)


def was_moved(store: Store) -> bool:
    with closing(sqlite3.connect(store.database, timeout=20)) as database:
        return bool(_moved_experiments(database, store))


def _point_artifacts_here(store: Store) -> None:
    """MLflow keeps absolute artifact paths, and has no call to change them."""
    with closing(sqlite3.connect(store.database, timeout=20)) as database, database:
        for experiment, location in _moved_experiments(database, store):
            database.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (location, experiment)
            )
            database.execute(
                "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' WHERE experiment_id = ?",
                (location, experiment),
            )


def _moved_experiments(database: sqlite3.Connection, store: Store) -> list[tuple[int, str]]:
    """Those of our experiments whose artifacts are looked for elsewhere, each with the right place."""
    ours = database.execute(
        "SELECT experiment_id, artifact_location, value FROM experiments JOIN experiment_tags USING (experiment_id) "
        "WHERE key = 'sdgbench.dataset'"
    )
    places = [(experiment, old, store.artifact_root(dataset)) for experiment, old, dataset in ours]
    return [(experiment, new) for experiment, old, new in places if old != new]
