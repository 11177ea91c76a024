"""What runs on a worker."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import ray
import torch
from ray import tune

from orchestrator.cluster.failure import failure
from orchestrator.training.events import Event, Finished
from orchestrator.training.job import Job, Site
from orchestrator.training.loop import evaluate, train


def trial(config: dict[str, int], jobs: list[Job], site: Site, threads: int, depot: Any) -> None:
    torch.set_num_threads(threads)
    for event in _events(jobs[config["job"]], site, depot):
        tune.report({"event": event})


def _events(job: Job, site: Site, depot: Any) -> Iterator[Event]:
    """An error becomes an event: Tune would discard the worker, and the next would import torch again."""
    run_id, parent = job.run.spec.id, job.run.spec.parent
    try:
        if job.from_weights:
            events = evaluate(job.run, site, ray.get(depot.get.remote(run_id)))
        else:
            events = train(job.run, site, ray.get(depot.get.remote(parent.id)) if parent else None)
        for event in events:
            if isinstance(event, Finished) and event.weights is not None:
                ray.get(depot.put.remote(run_id, event.weights))
                event = replace(event, weights=None)
            yield event
    except Exception as error:
        # After an error in a kernel, every later CUDA call of this process would fail too.
        if site.device == "cuda":
            raise
        yield failure(error)
