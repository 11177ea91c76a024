"""The driver: the process of a launch, which alone writes its runs' results to the store."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.executor import Listener
from sdgbench.orchestrator.execution.resources import ResourceRequest
from sdgbench.orchestrator.launch.rounds import Rounds
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.training.job import Job, WorkerConfig


@dataclass(frozen=True)
class Outcome:
    layouts: list[Layout]
    records: dict[str, RunRecord]
    unfinished: list[Job]
    was_stopped: bool
    cancelled: Collection[str]


def launch(
    plan: RunPlan,
    store: StoreFiles,
    worker: WorkerConfig,
    request: ResourceRequest,
    rerun: Sequence[str] = (),
    listener: Listener | None = None,
    cancelled: Collection[str] = (),
) -> Outcome:
    """Train and evaluate whatever the plan needs and the store lacks. Paths must be absolute."""
    if worker.data is not None and worker.data.resolve() in (store.folder, worker.cache.folder.resolve()):
        raise InputError(
            f"{worker.data} holds the datasets and is never written to. Put the store and cache elsewhere."
        )
    request = replace(request, is_timed=any("train_time" in each.style.add_columns for each in plan.layouts))
    with ExitStack() as held:
        rounds = Rounds(plan, store, worker, request, listener, held)
        was_stopped = rounds.run(rerun, cancelled)
        return Outcome(rounds.layouts, rounds.records, rounds.unfinished(), was_stopped, rounds.claims.cancelled)
