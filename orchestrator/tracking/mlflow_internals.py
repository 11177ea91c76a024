"""MLflow's own schema, which changes between its releases."""

import shutil
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Literal

from alembic.script import ScriptDirectory
from mlflow.store.db import utils as migrations
from sqlalchemy import Engine, NullPool, create_engine

from sdgbench.orchestrator.console import say
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.files import replacing
from sdgbench.orchestrator.tracking.address import Address


def engine(address: Address) -> Engine:
    return create_engine(address.private, poolclass=NullPool)


def age(address: Address) -> Literal["none", "older", "current"]:
    """Looks without changing anything. MLflow would upgrade some databases as it opens them, with no backup."""
    found = migrations._get_schema_version(engine(address))
    if found is None:
        return "none"
    if found == _revisions()[0]:
        return "current"
    if found not in _revisions():
        raise InputError(f"{address.public} was written by a newer MLflow (schema {found}). Upgrade MLflow.")
    return "older"


@cache
def _revisions() -> list[str]:
    """The latest first."""
    scripts = ScriptDirectory.from_config(migrations._get_alembic_config("sqlite://"))
    return [script.revision for script in scripts.walk_revisions()]


def upgraded_copy(database: Path, copy: Path) -> None:
    with closing(sqlite3.connect(database, timeout=20)) as old, closing(sqlite3.connect(copy)) as new:
        old.backup(new)
    migrations._upgrade_db(engine(Address.of_file(copy)))


def upgrade(database: Path) -> None:
    """Needs the store's lock. The database is replaced only by a copy whose upgrade is complete."""
    revision = migrations._get_schema_version(engine(Address.of_file(database)))
    backup = database.with_name(f"{database.name}.{revision}.backup")
    with replacing(backup) as partial:
        shutil.copyfile(database, partial)
    with replacing(database) as partial:
        upgraded_copy(database, partial)
    say(f"Upgraded the database to the schema of this MLflow. The old one is kept as {backup}")
