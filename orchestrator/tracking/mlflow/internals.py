"""All that we use of MLflow beyond its public interface: its tables, migrations, artifact repositories and server.

Any release may change these, so pyproject.toml admits only the minor version that the tests run with.
MLflow and SQLAlchemy are imported late, since reading a store's own database needs neither.
"""

import json
import math
import os
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.files import replacing
from sdgbench.orchestrator.tracking.mlflow.address import Address
from sdgbench.orchestrator.tracking.whole_run import WholeRun

if TYPE_CHECKING:
    from mlflow.entities import Experiment, Metric
    from mlflow.store.artifact.artifact_repo import ArtifactRepository
    from sqlalchemy import Engine
    from starlette.types import ASGIApp

SCHEMA = "f4a9b2c7d1e6"  # the revision for which our own queries are written

Point = tuple[str, str, int, float]  # MLflow's run id, the key, the step and the value
_RUNS_A_QUERY = 500
_PATIENCE = 20  # seconds to wait for a writer, as MLflow does
_WITHOUT_CURVES = ("alembic_version", "experiments", "experiment_tags", "runs", "tags", "latest_metrics")


class StoredRun(NamedTuple):
    mlflow_id: str
    name: str
    status: str
    experiment_id: str
    tags: dict[str, str]  # ours, without their prefix
    latest: list[tuple[str, int, float]]  # each metric's key, last step and value
    start: int | None  # in milliseconds
    end: int | None


class StoredExperiment(NamedTuple):
    artifact_location: str
    tags: dict[str, str]


class CorruptError(Exception):
    """In SQLite's words."""


@contextmanager
def _opened(database: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(database, _PATIENCE)) as connection:
            yield connection
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        # The others are about this moment or this user, such as a lock or a permission.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise InputError(f"cannot use {database}: {error}") from None
        raise CorruptError(str(error)) from None


def check_structure(database: Path, extent: Literal["runs", "curves", "indexes"]) -> None:
    """`indexes` takes in the other two. Raises CorruptError."""
    pragmas = {
        "runs": [f"quick_check({table})" for table in _WITHOUT_CURVES],
        "curves": ["quick_check(metrics)"],
        "indexes": ["integrity_check"],
    }
    with _opened(database) as connection:
        if any(connection.execute(f"PRAGMA {pragma}").fetchall() != [("ok",)] for pragma in pragmas[extent]):
            raise CorruptError("it fails SQLite's check")


def has_zero_byte(database: Path, tag: str) -> bool:
    """Whether any run's value of that tag has one."""
    zeroed = "SELECT 1 FROM tags WHERE key = ? AND instr(CAST(value AS BLOB), x'00')"
    with _opened(database) as connection:
        return connection.execute(zeroed, [tag]).fetchone() is not None


def unmatched_score(database: Path, mlflow_ids: Collection[str]) -> tuple[str, str] | None:
    """The first run and key whose last value is not also a point of its curve."""
    unmatched = """
        SELECT key FROM latest_metrics AS last WHERE run_uuid = ? AND NOT EXISTS (
            SELECT 1 FROM metrics WHERE (key, timestamp, step, run_uuid, value)
                = (last.key, last.timestamp, last.step, last.run_uuid, last.value))"""
    with _opened(database) as connection:
        for mlflow_id in mlflow_ids:
            if found := connection.execute(unmatched, [mlflow_id]).fetchall():
                return mlflow_id, found[0][0]
    return None


def read_directly(database: Path, prefix: str) -> list[StoredRun] | None:
    """The active runs of our active experiments, the oldest first. None for a file of another schema.

    MLflow's client gives the same, and takes a minute for 20,000 runs.
    """
    listing = """
        SELECT run_uuid, runs.name, status, experiment_id, start_time, end_time FROM runs
        JOIN experiments USING (experiment_id) JOIN experiment_tags USING (experiment_id)
        WHERE key = ? AND runs.lifecycle_stage = 'active' AND experiments.lifecycle_stage = 'active'
        ORDER BY start_time, run_uuid"""
    with _opened(database) as connection:
        connection.execute("BEGIN")  # so that a run's status, tags and scores are of one moment
        if not _has_schema(connection):
            return None
        rows = connection.execute(listing, [f"{prefix}dataset"])
        runs = {
            run: StoredRun(run, name or "", status, str(of), {}, [], *span) for run, name, status, of, *span in rows
        }
        for run, key, value in connection.execute("SELECT run_uuid, key, value FROM tags"):
            if run in runs and key.startswith(prefix):
                runs[run].tags[sys.intern(key[len(prefix) :])] = value
        latest = "SELECT run_uuid, key, step, value, is_nan FROM latest_metrics"
        for run, key, step, value, is_nan in connection.execute(latest):
            if run in runs:
                runs[run].latest.append((sys.intern(key), step, math.nan if is_nan else value))
    return list(runs.values())


def points_directly(database: Path, mlflow_ids: Sequence[str], keys: Collection[str]) -> Iterator[Point]:
    """As `metric_points`, without importing SQLAlchemy."""
    points = """
        SELECT key, step, value, is_nan FROM metrics
        WHERE run_uuid = ? AND key IN (SELECT value FROM json_each(?)) ORDER BY timestamp"""
    listed = json.dumps(sorted(keys))
    with _opened(database) as connection:
        for run in mlflow_ids:
            for key, step, value, is_nan in connection.execute(points, [run, listed]).fetchall():
                yield run, key, step, math.nan if is_nan else value


def whole_run_directly(database: Path, mlflow_id: str) -> WholeRun | None:
    """None for a file of another schema. MLflow's client gives the same, and takes a query for each curve."""
    about = "SELECT name, status, start_time, end_time FROM runs WHERE run_uuid = ?"
    points = """
        SELECT key, value, timestamp, step, is_nan FROM metrics WHERE run_uuid = ?
        ORDER BY key, timestamp, step, value"""
    with _opened(database) as connection:
        connection.execute("BEGIN")
        if not _has_schema(connection) or not (found := connection.execute(about, [mlflow_id]).fetchone()):
            return None
        tags, parameters = (
            dict(connection.execute(f"SELECT key, value FROM {table} WHERE run_uuid = ?", [mlflow_id]))
            for table in ("tags", "params")
        )
        rows = connection.execute(points, [mlflow_id]).fetchall()
    name, status, start, end = found
    curves = [(key, math.nan if is_nan else value, time, step) for key, value, time, step, is_nan in rows]
    return WholeRun(
        name=name or "", status=status, start=start, end=end, tags=tags, parameters=parameters, points=curves
    )


def experiments_directly(database: Path) -> list[StoredExperiment] | None:
    """All of them, deleted ones too. None for a file of another schema."""
    tags = "SELECT key, value FROM experiment_tags WHERE experiment_id = ?"
    with _opened(database) as connection:
        if not _has_schema(connection):
            return None
        rows = connection.execute("SELECT experiment_id, artifact_location FROM experiments")
        return [StoredExperiment(root, dict(connection.execute(tags, [number]))) for number, root in rows.fetchall()]


def add_earlier_points(database: Path, mlflow_id: str, points: Sequence["Metric"]) -> bool:
    """Finite ones, of curves of which MLflow has taken a later point. False for a file of another schema.

    MLflow's client takes a quarter of a second for a run's curves, and is then what limits a launch.
    """
    insert = "INSERT OR IGNORE INTO metrics (run_uuid, key, value, timestamp, step, is_nan) VALUES (?, ?, ?, ?, ?, 0)"
    with _opened(database) as connection, connection:
        if is_known := _has_schema(connection):
            connection.executemany(insert, [(mlflow_id, p.key, float(p.value), p.timestamp, p.step) for p in points])
    return is_known


def _has_schema(connection: sqlite3.Connection) -> bool:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall():
        return False
    return connection.execute("SELECT version_num FROM alembic_version").fetchall() == [(SCHEMA,)]


def migrations() -> Path:
    return Path(str(distribution("mlflow").locate_file("mlflow/store/db_migrations")))


def age(address: Address) -> Literal["none", "older", "current"]:
    """Looks without changing anything. MLflow would upgrade some databases as it opens them, with no backup."""
    found = _revision(address)
    if found is None:
        return "none"
    if found == _revisions()[0]:
        return "current"
    if found not in _revisions():
        raise InputError(
            f"{address.public} was written by a newer MLflow (schema {found}). Upgrade sdgbench, and MLflow with it."
        )
    return "older"


def forget_artifact_places() -> None:
    """A process remembers them by run, and would write a copied store's artifacts into the original."""
    from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

    _artifact_repos_cache.clear()


def upgraded_copy(database: Path, copy: Path) -> None:
    with closing(sqlite3.connect(database, _PATIENCE)) as old, closing(sqlite3.connect(copy)) as new:
        old.backup(new)
    command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", Address.of_file(copy).private]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        last_words = " ".join(done.stderr.strip().splitlines()[-3:])
        raise InputError(f"`mlflow db upgrade` failed on a copy of {database}, which is unchanged: {last_words}")


def upgrade(database: Path) -> None:
    """Needs the store's lock. The database is replaced only by a copy whose upgrade is complete."""
    backup = database.with_name(f"{database.name}.{_revision(Address.of_file(database))}.backup")
    with replacing(backup) as partial:
        shutil.copyfile(database, partial)
    with replacing(database) as partial:
        upgraded_copy(database, partial)
    say(f"Upgraded the database to the schema of this MLflow. The old one is kept as {backup}")


def metric_points(address: Address, mlflow_ids: Sequence[str], keys: Collection[str]) -> Iterator[Point]:
    """In the order of their logging. MLflow's client takes a query for each run and key: minutes for a grid."""
    from sqlalchemy import column, select, table

    metrics = table("metrics", *map(column, ("run_uuid", "key", "step", "value", "is_nan", "timestamp"))).c
    points = select(metrics.run_uuid, metrics["key"], metrics.step, metrics.value, metrics.is_nan)
    points = points.where(metrics["key"].in_(sorted(keys))).order_by(metrics.timestamp)
    with _engine(address).connect() as connection:
        for start in range(0, len(mlflow_ids), _RUNS_A_QUERY):
            some = mlflow_ids[start : start + _RUNS_A_QUERY]
            # Fetched whole, since an open cursor on SQLite would hold up a launch.
            for run, key, step, value, is_nan in connection.execute(points.where(metrics.run_uuid.in_(some))).all():
                yield run, key, step, math.nan if is_nan else value  # MLflow stores NaN as 0


def point_artifacts_at(root: str, experiment: "Experiment", address: Address) -> None:
    """MLflow keeps absolute artifact paths, and has no call to change them."""
    from sqlalchemy import text

    move = {"id": int(experiment.experiment_id), "old": experiment.artifact_location, "new": root}
    with _engine(address).begin() as database:
        database.execute(text("UPDATE experiments SET artifact_location = :new WHERE experiment_id = :id"), move)
        database.execute(
            text("UPDATE runs SET artifact_uri = REPLACE(artifact_uri, :old, :new) WHERE experiment_id = :id"), move
        )


def artifact_repository(experiment: "Experiment", address: Address) -> "ArtifactRepository":
    """The public client reaches only the artifacts of a run."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(experiment.artifact_location, address.private)


def server_app(address: Address, artifact_root: str) -> "ASGIApp":
    """What `mlflow ui` serves, for this process to serve. That command can put nothing in front of it."""
    from mlflow.server import constants

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = address.private
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifact_root
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    from mlflow.server.fastapi_app import app

    return cast("ASGIApp", app)


def _engine(address: Address) -> "Engine":
    from sqlalchemy import NullPool, create_engine

    return create_engine(address.private, poolclass=NullPool)


def _revision(address: Address) -> str | None:
    from alembic.runtime.migration import MigrationContext

    engine = _engine(address)
    if engine.url.get_backend_name() == "sqlite" and not Path(engine.url.database or "").exists():
        return None  # connecting would make the file
    with engine.connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()


@cache
def _revisions() -> list[str]:
    """The latest first."""
    from alembic.script import ScriptDirectory

    return [script.revision for script in ScriptDirectory(migrations()).walk_revisions()]
