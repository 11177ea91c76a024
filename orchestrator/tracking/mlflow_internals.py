"""All that we use of MLflow beyond its public interface: its tables, its migrations and its artifact repositories.

Any release may change these, so pyproject.toml admits only the minor version that the tests run with.
"""

import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Literal

import mlflow
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from mlflow.entities import Experiment
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from sqlalchemy import Engine, NullPool, column, create_engine, select, table, text

from sdgbench.orchestrator.console import say
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.files import replacing
from sdgbench.orchestrator.tracking.address import Address

MIGRATIONS = Path(mlflow.__file__).parent / "store" / "db_migrations"

Point = tuple[str, str, int, float]  # MLflow's run id, the key, the step and the value
_RUNS_A_QUERY = 500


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


def upgraded_copy(database: Path, copy: Path) -> None:
    with closing(sqlite3.connect(database, timeout=20)) as old, closing(sqlite3.connect(copy)) as new:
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
    metrics = table("metrics", *map(column, ("run_uuid", "key", "step", "value", "timestamp"))).c
    points = select(metrics.run_uuid, metrics["key"], metrics.step, metrics.value).order_by(metrics.timestamp)
    points = points.where(metrics["key"].in_(sorted(keys)))
    with _engine(address).connect() as connection:
        for start in range(0, len(mlflow_ids), _RUNS_A_QUERY):
            some = mlflow_ids[start : start + _RUNS_A_QUERY]
            # Fetched whole, since an open cursor on SQLite would hold up a launch.
            yield from connection.execute(points.where(metrics.run_uuid.in_(some))).all()


def point_artifacts_at(root: str, experiment: Experiment, address: Address) -> None:
    """MLflow keeps absolute artifact paths, and has no call to change them."""
    move = {"id": int(experiment.experiment_id), "old": experiment.artifact_location, "new": root}
    with _engine(address).begin() as database:
        database.execute(text("UPDATE experiments SET artifact_location = :new WHERE experiment_id = :id"), move)
        database.execute(
            text("UPDATE runs SET artifact_uri = REPLACE(artifact_uri, :old, :new) WHERE experiment_id = :id"), move
        )


def artifact_repository(experiment: Experiment, address: Address) -> ArtifactRepository:
    """The public client reaches only the artifacts of a run."""
    return get_artifact_repository(experiment.artifact_location, address.private)


def _engine(address: Address) -> Engine:
    return create_engine(address.private, poolclass=NullPool)


def _revision(address: Address) -> str | None:
    engine = _engine(address)
    if engine.url.get_backend_name() == "sqlite" and not Path(engine.url.database or "").exists():
        return None  # connecting would make the file
    with engine.connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()


@cache
def _revisions() -> list[str]:
    """The latest first."""
    return [script.revision for script in ScriptDirectory(MIGRATIONS).walk_revisions()]
