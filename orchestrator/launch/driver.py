"""The driver: the one process that holds the store and writes to it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.executor import Listener
from sdgbench.orchestrator.execution.resources import ResourceRequest
from sdgbench.orchestrator.launch.data_check import AvailableData
from sdgbench.orchestrator.launch.pending import chosen_for_rerun, edited_parts, launch_jobs, missing_jobs
from sdgbench.orchestrator.launch.target_means import corrected_means
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.registry.plugins.snapshots import versions_of
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.files.versions import save_versions
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.tracking.tracker import tracker_of
from sdgbench.orchestrator.training.job import Job, WorkerConfig

if TYPE_CHECKING:
    from sdgbench.orchestrator.launch.machines import Machines


@dataclass(frozen=True)
class Outcome:
    layouts: list[Layout]
    records: dict[str, RunRecord]
    unfinished: list[Job]
    was_stopped: bool


def launch(
    plan: RunPlan,
    store: StoreFiles,
    worker: WorkerConfig,
    request: ResourceRequest,
    rerun: Sequence[str] = (),
    listener: Listener | None = None,
) -> Outcome:
    """Train and evaluate whatever the plan needs and the store lacks. Paths must be absolute."""
    if worker.data is not None and worker.data.resolve() in (store.folder, worker.cache.folder.resolve()):
        raise InputError(
            f"{worker.data} holds the datasets and is never written to. Put the store and cache elsewhere."
        )
    tracker = tracker_of(store)
    with ExitStack() as held:
        # A new store is made only after every check has passed.
        if existed := store.exists:
            held.enter_context(store.write_lock())
        records = tracker.recover() if existed else tracker.read_records()
        outdated = chosen_for_rerun(rerun, plan, records)
        records = {run_id: record for run_id, record in records.items() if run_id not in outdated}

        # A finished sweep needs no cluster, no GPU, and none of the code that trains.
        machines = _find_machines(request, held) if launch_jobs(plan, records, store, worker.data) else None
        available = AvailableData(plan, records, worker.data, store, worker.cache.folder)
        available.refuse_other_data(store)
        jobs = launch_jobs(plan, records, store, worker.data, available.absent)
        for line in edited_parts(plan, records):
            say(line)
        say(f"{plural(len(plan.runs), 'run')}: {len(plan.runs) - len(jobs)} stored, {len(jobs)} to do.")
        if predicting := sum(job.only_predicts for job in jobs):
            say(f"{plural(predicting, 'finished run')} will only get predictions, from the stored weights.")
        if machines and jobs:
            worker = machines.prepare(worker, plan, jobs, available, store)
        if not existed:
            held.enter_context(store.write_lock())
            # Another launch may have made the store in the meantime.
            available.refuse_other_data(store)
            records = tracker.recover()
            jobs = launch_jobs(plan, records, store, worker.data, available.absent)

        tracker.begin(plan, [job.run for job in jobs], records, outdated)
        for dataset, domains in available.found.items():
            store.pin_data(dataset, domains)
        save_versions(store, versions_of(run.spec for run in plan.runs))
        layouts = store.save_layouts(plan.layouts)
        was_stopped = False
        if machines and jobs:
            was_stopped = machines.run(jobs, worker, store, tracker, records, listener)
            records = tracker.close_open_runs()
        for record, means in corrected_means(plan, records, available):
            tracker.correct_scores(record, means)
    return Outcome(layouts, records, missing_jobs(plan, records, store, available.absent), was_stopped)


def _find_machines(request: ResourceRequest, held: ExitStack) -> "Machines":
    from sdgbench.orchestrator.launch.machines import Machines

    return Machines(request, held)
