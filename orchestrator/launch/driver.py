"""The driver: the one process that holds the store and writes to it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from orchestrator.cluster.capacity import Node, Request, share_for, this_machine
from orchestrator.console import say
from orchestrator.errors import InputError
from orchestrator.launch import preflight
from orchestrator.launch.agenda import chosen_for_rerun, edited_parts, missing_jobs
from orchestrator.launch.survey import Survey
from orchestrator.planning.layout import Layout
from orchestrator.planning.plan import Plan
from orchestrator.tracking import upkeep
from orchestrator.tracking.records import RunRecord, read_records
from orchestrator.tracking.store import Store
from orchestrator.tracking.writer import Writer
from orchestrator.training.job import Site


@dataclass(frozen=True)
class Outcome:
    layouts: list[Layout]
    records: dict[str, RunRecord]
    unfinished: int


def launch(plan: Plan, store: Store, site: Site, request: Request, rerun: Sequence[str] = ()) -> Outcome:
    """Train and evaluate whatever the plan needs and the store lacks. Paths must be absolute."""
    if site.data is not None and site.data.resolve() in (store.folder, site.cache.folder.resolve()):
        raise InputError(f"{site.data} holds the datasets and is never written to. Put the store and cache elsewhere.")
    with ExitStack() as held:
        # A new store is made only after every check has passed.
        if existed := store.exists:
            held.enter_context(store.driving())
        records = upkeep.recover(store) if existed else read_records(store)
        outdated = chosen_for_rerun(rerun, plan, records)
        records = {run_id: record for run_id, record in records.items() if run_id not in outdated}

        if not missing_jobs(plan, records, store):
            request = Request()  # a finished sweep needs no cluster and no GPU
        nodes = _join(request.address, held) if request.address else [this_machine()]
        share = share_for(request, nodes)
        survey = Survey(plan, records, site.data, store)
        survey.refuse_other_data(store)
        jobs = missing_jobs(plan, records, store, survey.absent)
        for line in edited_parts(plan, records):
            say(line)
        say(f"{len(plan.runs)} runs: {len(plan.runs) - len(jobs)} stored, {len(jobs)} to do.")
        if jobs:
            site = replace(site, device=request.device_for(share), cache=replace(site.cache, workers=share.cpus))
            site = preflight.checked_site(site, plan, jobs, survey)
            if request.address:
                site = preflight.prepare_cluster([node for node in nodes if share.slots([node])], jobs, site)
            else:
                preflight.prepare_machine(nodes[0], jobs, site, survey)
        if not existed:
            held.enter_context(store.driving())
            # Another launch may have made the store in the meantime.
            survey.refuse_other_data(store)
            records = upkeep.recover(store)
            jobs = missing_jobs(plan, records, store, survey.absent)

        writer = Writer(store, records)
        for dataset in {job.run.spec.dataset for job in jobs}:
            writer.check(dataset)
        upkeep.forget(store, outdated.values())
        upkeep.drop_stale_files(store, plan, {job.run.spec.id for job in jobs}, records)
        writer.label(plan.runs, records)
        for dataset, domains in survey.found.items():
            store.pin_data(dataset, domains)
        layouts = store.save_layouts(plan.layouts)
        if jobs:
            # Importing Ray takes seconds, which a launch with nothing to do should not pay.
            from orchestrator.launch.trials import run_trials

            run_trials(jobs, site, request, share, nodes, store, writer)
            records = upkeep.close_open_runs(store)
    return Outcome(layouts, records, len(missing_jobs(plan, records, store, survey.absent)))


def _join(address: str, held: ExitStack) -> list[Node]:
    from orchestrator.cluster.connection import joined_ray, live_nodes

    held.enter_context(joined_ray(address))
    return live_nodes()
