"""The driver: the one process that holds the store and writes to it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from sdgbench.orchestrator.console import say
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest, share_for, this_machine
from sdgbench.orchestrator.launch.data_check import AvailableData
from sdgbench.orchestrator.launch.pending import chosen_for_rerun, edited_parts, missing_jobs
from sdgbench.orchestrator.launch.target_means import corrected_means
from sdgbench.orchestrator.planning.layout import Layout
from sdgbench.orchestrator.planning.plan import Plan
from sdgbench.orchestrator.tracking.records import RunRecord
from sdgbench.orchestrator.tracking.store import Store
from sdgbench.orchestrator.tracking.tracker import tracker_of
from sdgbench.orchestrator.training.job import Job, WorkerConfig


@dataclass(frozen=True)
class Outcome:
    layouts: list[Layout]
    records: dict[str, RunRecord]
    unfinished: list[Job]
    was_stopped: bool


def launch(
    plan: Plan, store: Store, worker: WorkerConfig, request: ResourceRequest, rerun: Sequence[str] = ()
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
        if missing_jobs(plan, records, store):
            from sdgbench.orchestrator.execution.replicas import replica_notes
            from sdgbench.orchestrator.launch import preflight
            from sdgbench.orchestrator.launch.trials import run_trials

            if not request.address:
                preflight.refuse_unusable_cards(request)
            nodes = _join(request.address, held) if request.address else [this_machine()]
            share = share_for(request, nodes)
        available = AvailableData(plan, records, worker.data, store)
        available.refuse_other_data(store)
        jobs = missing_jobs(plan, records, store, available.absent)
        for line in edited_parts(plan, records):
            say(line)
        say(f"{len(plan.runs)} runs: {len(plan.runs) - len(jobs)} stored, {len(jobs)} to do.")
        if jobs:
            for line in replica_notes(jobs, share, request, nodes):
                say(line)
            worker = replace(worker, device=request.device_for(share), cache=replace(worker.cache, workers=share.cpus))
            worker = preflight.checked_config(worker, plan, jobs, available)
            preflight.check_folders(store.folder, None if request.address else worker.cache.folder)
            if request.address:
                from sdgbench.orchestrator.execution.ray.autoscaling import nodes_now

                nodes, share = nodes_now(request, share, nodes)
                worker = preflight.prepare_cluster([node for node in nodes if share.slots([node])], jobs, worker)
            else:
                preflight.prepare_machine(nodes[0], jobs, worker, available)
        if not existed:
            held.enter_context(store.write_lock())
            # Another launch may have made the store in the meantime.
            available.refuse_other_data(store)
            records = tracker.recover()
            jobs = missing_jobs(plan, records, store, available.absent)

        tracker.begin(plan, jobs, records, outdated)
        for dataset, domains in available.found.items():
            store.pin_data(dataset, domains)
        layouts = store.save_layouts(plan.layouts)
        was_stopped = False
        if jobs:
            was_stopped = run_trials(jobs, worker, request, share, nodes, store, tracker, records)
            records = tracker.close_open_runs()
        for record, means in corrected_means(plan, records, available):
            tracker.correct_scores(record, means)
    return Outcome(layouts, records, missing_jobs(plan, records, store, available.absent), was_stopped)


def _join(address: str, held: ExitStack) -> list[Node]:
    from sdgbench.orchestrator.execution.ray.connection import joined_ray, live_nodes

    held.enter_context(joined_ray(address))
    return live_nodes()
