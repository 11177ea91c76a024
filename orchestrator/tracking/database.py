"""Opening a store's MLflow: the SQLite file inside it, or the server or database that it names."""

import logging
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from sqlalchemy import text
from sqlalchemy.exc import SQLAlchemyError

from sdgbench.orchestrator.errors import InputError, needs_extra
from sdgbench.orchestrator.files import replacing
from sdgbench.orchestrator.tracking import mlflow_internals
from sdgbench.orchestrator.tracking.address import Address
from sdgbench.orchestrator.tracking.store import TAG, Store

# MLflow logs a long traceback for each database error that it also raises.
logging.getLogger("mlflow").setLevel(logging.CRITICAL)
logging.getLogger("alembic").setLevel(logging.ERROR)
# Results wait on disk, so MLflow need not wait minutes for a server. Its links and bars would litter our output.
os.environ.update(
    MLFLOW_HTTP_REQUEST_MAX_RETRIES="0",
    MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="1",
    MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="0",
)


@contextmanager
def explained(store: Store) -> Iterator[None]:
    try:
        yield
    except (MlflowException, SQLAlchemyError, OSError, ImportError) as error:
        where = store.database if store.is_embedded else store.address.public
        advice = f". It needs {needs_extra('postgres')}" if getattr(error, "name", None) == "psycopg2" else ""
        raise InputError(f"cannot use {where}: {store.address.scrub(root_cause(error))}{advice}") from None


def root_cause(error: BaseException) -> str:
    """The database's or the socket's own words, from under those of the libraries."""
    beneath = error.__cause__ or error.__context__
    return root_cause(beneath) if beneath else str(error).strip().partition("\n")[0][:300]


@contextmanager
def reading(store: Store) -> Iterator[MlflowClient | None]:
    """None where there is no database yet. Changes nothing, though MLflow would make one as it opens it."""
    with explained(store):
        age = _age(store.address)
        if age == "older" and store.is_embedded:
            with tempfile.TemporaryDirectory() as scratch:
                mlflow_internals.upgraded_copy(store.database, copy := Path(scratch) / "mlflow.db")
                yield MlflowClient(Address.of_file(copy).private)
        else:
            yield None if age == "none" else connect(store)


def connect(store: Store) -> MlflowClient:
    """The database must be prepared."""
    address = store.address
    if address.login:
        os.environ["MLFLOW_TRACKING_USERNAME"], os.environ["MLFLOW_TRACKING_PASSWORD"] = address.login
    if _age(address) == "older":
        raise InputError(f"{address.public} has an older MLflow's schema. Back it up, then run `mlflow db upgrade`.")
    return MlflowClient(address.private)


def experiments(client: MlflowClient, store: Store) -> dict[str, Experiment]:
    """The store's own by their dataset, deleted ones too. A server may hold those of many stores."""
    ours = f"tags.`{TAG}store` = '{store.id}'" if store.id else f"tags.`{TAG}dataset` LIKE '%'"
    found = client.search_experiments(ViewType.ALL, filter_string=ours)
    return {experiment.tags[f"{TAG}dataset"]: experiment for experiment in found}


def prepare(store: Store) -> None:
    """Make the database of a new store, or mend that of an old or moved one. Needs the store's lock."""
    with explained(store):
        age = _age(store.address)
        if store.is_embedded and age == "none":
            # Making it takes seconds, and MLflow cannot open one that was left half made.
            with replacing(store.database) as partial:
                MlflowClient(Address.of_file(partial).private).search_experiments()
        elif store.is_embedded and age == "older":
            mlflow_internals.upgrade(store.database)
        _point_artifacts_here(store)


def is_prepared(store: Store) -> bool:
    with explained(store):
        return _age(store.address) == "current" and not _moved_experiments(store)


def check_artifacts(store: Store, experiment: Experiment) -> None:
    """A server may take runs and still send their files where this machine cannot write."""
    word = uuid.uuid4().hex
    try:
        with tempfile.TemporaryDirectory() as sent, tempfile.TemporaryDirectory() as received:
            repository = get_artifact_repository(experiment.artifact_location, store.address.private)
            (probe := Path(sent) / "probe.txt").write_text(word)
            repository.log_artifact(str(probe))
            if Path(repository.download_artifacts(probe.name, received)).read_text() != word:
                raise ValueError("it came back changed")
            with suppress(MlflowException, OSError):  # some servers let nobody delete
                repository.delete_artifacts(probe.name)
    except Exception as error:  # each cloud's client has errors of its own
        problem = f"cannot write an artifact to {experiment.artifact_location} and read it back: {root_cause(error)}"
        raise InputError(store.address.scrub(problem)) from None


def _age(address: Address) -> str:
    if address.is_server:
        return "current"
    url = mlflow_internals.engine(address).url
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").exists():
        return "none"
    return mlflow_internals.age(address)


def _point_artifacts_here(store: Store) -> None:
    """MLflow keeps absolute artifact paths, and has no call to change them."""
    for moved in _moved_experiments(store):
        with mlflow_internals.engine(store.address).begin() as database:
            database.execute(text("UPDATE experiments SET artifact_location = :new WHERE experiment_id = :id"), moved)
            database.execute(
                text("UPDATE runs SET artifact_uri = REPLACE(artifact_uri, :old, :new) WHERE experiment_id = :id"),
                moved,
            )


def _moved_experiments(store: Store) -> list[dict[str, object]]:
    """Those whose artifacts are looked for elsewhere. A server keeps its artifacts itself."""
    if store.address.is_server:
        return []
    places = [
        {"id": int(experiment.experiment_id), "old": experiment.artifact_location, "new": store.artifact_root(dataset)}
        for dataset, experiment in experiments(connect(store), store).items()
    ]
    return [place for place in places if place["old"] != place["new"]]
