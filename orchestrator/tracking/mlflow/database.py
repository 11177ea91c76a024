"""Opening a store's MLflow: the SQLite file inside it, or the server or database that it names."""

import logging
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment, ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from sdgbench.orchestrator.errors import InputError, needs_extra
from sdgbench.orchestrator.support import host
from sdgbench.orchestrator.support.files import replacing
from sdgbench.orchestrator.support.offline import keep_offline
from sdgbench.orchestrator.tracking.files.store import TAG, Store
from sdgbench.orchestrator.tracking.mlflow import database_check
from sdgbench.orchestrator.tracking.mlflow import internals as mlflow_internals
from sdgbench.orchestrator.tracking.mlflow.address import Address

_SETTINGS = {
    # Its links and bars would litter our output.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "0",
    # A result leaves the spool when its write returns, so it must be stored by then.
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
}


# MLflow's words for what is wrong with a request, and would be so again.
_REFUSALS = ("INVALID_PARAMETER_VALUE", "INVALID_STATE", "BAD_REQUEST", "RESOURCE_DOES_NOT_EXIST")
# PostgreSQL, MySQL and SQL Server enforce MLflow's 200 characters for a run's `<root>/<32 digits>/artifacts`.
_LONGEST_ROOT = 200 - len(f"/{'0' * 32}/artifacts")


class RefusedError(InputError):
    """MLflow works, and does not take this. Waiting would not help."""


def _configure_mlflow() -> None:
    keep_offline()
    host.set_environment(_SETTINGS)
    # A busy server is asked again for some seconds. MLflow's own default takes minutes to find that one is away.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
    # MLflow logs a long traceback for each database error that it also raises.
    host.set_log_level("mlflow", logging.CRITICAL)
    host.set_log_level("alembic", logging.ERROR)


@contextmanager
def explained(store: Store) -> Iterator[None]:
    """Every use of MLflow lies inside this."""
    _configure_mlflow()
    try:
        yield
    except (MlflowException, SQLAlchemyError, OSError, ImportError) as error:
        where = store.database if store.is_embedded else store.address.public
        advice = f". It needs {needs_extra('postgres')}" if getattr(error, "name", None) == "psycopg2" else ""
        kind = RefusedError if getattr(error, "error_code", None) in _REFUSALS else InputError
        raise kind(f"cannot use {where}: {store.address.scrub(root_cause(error))}{advice}") from None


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
        user, password = address.login
        host.set_environment({"MLFLOW_TRACKING_USERNAME": user, "MLFLOW_TRACKING_PASSWORD": password})
    if _age(address) == "older":
        raise InputError(f"{address.public} has an older MLflow's schema. Back it up, then run `mlflow db upgrade`.")
    if not address.is_server:
        mlflow_internals.forget_artifact_places()
    return MlflowClient(address.private)


def experiments(client: MlflowClient, store: Store) -> dict[str, Experiment]:
    """The store's own by their dataset, deleted ones too. A server may hold those of many stores."""
    ours = f"tags.`{TAG}store` = '{store.id}'" if store.id else f"tags.`{TAG}dataset` LIKE '%'"
    found = client.search_experiments(ViewType.ALL, filter_string=ours)
    return {experiment.tags[f"{TAG}dataset"]: experiment for experiment in found}


def prepare(store: Store) -> None:
    """Make the database of a new store, or mend that of an old or moved one. Needs the store's lock."""
    database_check.check(store)
    with explained(store):
        age = _age(store.address)
        if store.is_embedded and age == "none":
            # Making it takes seconds, and MLflow cannot open one that was left half made.
            with replacing(store.database) as partial:
                MlflowClient(Address.of_file(partial).private).search_experiments()
        elif store.is_embedded and age == "older":
            mlflow_internals.upgrade(store.database)
        if not store.is_embedded:
            _check_elsewhere(store)
        for root, experiment in _moved_experiments(store).items():
            mlflow_internals.point_artifacts_at(root, experiment, store.address)


def check_path(store: Store, datasets: Iterable[str]) -> None:
    """That the database has room for the address of each run's artifacts."""
    if store.address.is_server or store.address.public.startswith("sqlite"):
        return
    if (excess := max((len(store.artifact_root(dataset)) for dataset in datasets), default=0) - _LONGEST_ROOT) > 0:
        raise InputError(
            f"the path of the store {store.folder} is {excess} characters too long for {store.address.public}, where "
            "MLflow keeps it with each run. A space counts as 3 characters, and a letter outside ASCII as 6 or more. "
            "Choose a --store with a shorter path. If this one has results, move its folder there."
        )


def _check_elsewhere(store: Store) -> None:
    """A server or database that the store names."""
    datasets = experiments(connect(store), store)
    if not datasets and any(store.folder.glob("weights/[!.]*")):
        raise InputError(
            f"{store.address.public} has no runs of {store.folder}, which holds their weights. Restore its database, "
            "or use another --store. To give those runs up, delete their weights with `sdgbench prune`."
        )
    check_path(store, datasets)


def is_prepared(store: Store) -> bool:
    database_check.check(store)
    with explained(store):
        return _age(store.address) == "current" and not _moved_experiments(store)


def check_writable(store: Store) -> None:
    """A database that lets this user write nothing refuses in the same words as it does one bad value."""
    with explained(store):
        client = connect(store)
        active = [each for each in experiments(client, store).values() if each.lifecycle_stage == "active"]
        if active:
            client.set_experiment_tag(active[0].experiment_id, f"{TAG}probe", uuid.uuid4().hex)


def check_artifacts(store: Store, experiment: Experiment) -> None:
    """A server may take runs and still send their files where this machine cannot write."""
    word = uuid.uuid4().hex
    try:
        with tempfile.TemporaryDirectory() as sent, tempfile.TemporaryDirectory() as received:
            repository = mlflow_internals.artifact_repository(experiment, store.address)
            (probe := Path(sent) / "probe.txt").write_text(word)
            repository.log_artifact(str(probe))
            if Path(repository.download_artifacts(probe.name, received)).read_text() != word:
                raise ValueError("it came back changed")
            with suppress(Exception):  # some servers and buckets let nobody delete
                repository.delete_artifacts(probe.name)
    except Exception as error:  # each cloud's client has errors of its own
        problem = f"cannot write an artifact to {experiment.artifact_location} and read it back: {root_cause(error)}"
        raise InputError(store.address.scrub(problem)) from None


def _age(address: Address) -> str:
    return "current" if address.is_server else mlflow_internals.age(address)


def _moved_experiments(store: Store) -> dict[str, Experiment]:
    """Those whose artifacts are looked for elsewhere, by where they are. A server keeps its artifacts itself."""
    if store.address.is_server:
        return {}
    by_root = {store.artifact_root(dataset): each for dataset, each in experiments(connect(store), store).items()}
    return {root: experiment for root, experiment in by_root.items() if experiment.artifact_location != root}
