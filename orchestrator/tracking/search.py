"""Fetching a store's runs from MLflow."""

from collections.abc import Iterator

from mlflow.entities import Run

from orchestrator.errors import InputError
from orchestrator.tracking.database import experiments, reading
from orchestrator.tracking.store import Store

_PAGE = 5000


def all_runs(store: Store) -> Iterator[Run]:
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
            yield from page
            if not (token := page.token):
                return
