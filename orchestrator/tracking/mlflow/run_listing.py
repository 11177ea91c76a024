"""A store's runs through MLflow's client, for when its SQLite file cannot be read directly."""

from collections.abc import Iterator

from mlflow.entities import Run

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.tracking.files.store import TAG, Store
from sdgbench.orchestrator.tracking.mlflow.database import experiments, reading
from sdgbench.orchestrator.tracking.mlflow.internals import StoredRun

_PAGE = 5000


def all_runs(store: Store) -> Iterator[StoredRun]:
    with reading(store) as client:
        ours = list(experiments(client, store).values()) if client else []
        if not ours and store.is_redirected:
            raise InputError(
                f"{store.address.public} has no runs of {store.folder}, which keeps them in {store.remembered}. "
                "Leave out --tracking-uri, or use another --store."
            )
        active = [experiment.experiment_id for experiment in ours if experiment.lifecycle_stage == "active"]
        token = None
        while client and active:
            page = client.search_runs(active, max_results=_PAGE, order_by=["start_time ASC"], page_token=token)
            yield from map(_stored, page)
            if not (token := page.token):
                return


def _stored(run: Run) -> StoredRun:
    tags = {key.removeprefix(TAG): value for key, value in run.data.tags.items() if key.startswith(TAG)}
    latest = [(each.key, each.step, each.value) for each in run.data.to_proto().metrics]  # only it shows their steps
    info = run.info
    times = info.start_time, info.end_time
    return StoredRun(info.run_id, info.run_name or "", info.status, info.experiment_id, tags, latest, *times)
