"""The driver: the one process that holds the store and writes to it."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.launch import preflight
from orchestrator.launch.agenda import missing_jobs
from orchestrator.launch.progress import LaunchProgress, duration, say
from orchestrator.planning.catalog import BENCHMARKS
from orchestrator.planning.cost import core_seconds
from orchestrator.planning.layout import Layout
from orchestrator.planning.plan import Plan
from orchestrator.tracking import database
from orchestrator.tracking.records import RunRecord, read_records
from orchestrator.tracking.store import PinnedData, Store
from orchestrator.tracking.writer import Writer
from orchestrator.training.events import Event
from orchestrator.training.job import Job, Site


@dataclass(frozen=True)
class Outcome:
    layouts: list[Layout]
    records: dict[str, RunRecord]
    unfinished: int


def launch(
    plan: Plan, store: Store, *, data: Path | None, cache: Path, device: str = "auto", cpus_per_trial: int = 1
) -> Outcome:
    """Train and evaluate whatever the plan needs and the store lacks."""
    gpus = preflight.count_gpus(device)
    cpus = preflight.count_cpus(cpus_per_trial)
    # Trials run in a folder of their own.
    data, cache = data and data.expanduser().absolute(), cache.expanduser().absolute()
    with ExitStack() as held:
        # A new store is made only after every check has passed.
        if existed := store.exists:
            held.enter_context(store.driving())
        records = read_records(store)
        jobs = missing_jobs(plan, records, store)
        datasets = preflight.read_datasets(plan, jobs, data, store)
        weight_files = preflight.fetch_weights(plan, jobs)
        say(f"{len(plan.runs)} runs: {len(plan.runs) - len(jobs)} stored, {len(jobs)} to do.")
        if jobs:
            if not gpus and (warning := paper_scale_warning(jobs)):
                say(warning)
            preflight.decode_images(jobs, datasets, cache, say)
        if not existed:
            held.enter_context(store.driving())
            # Another launch may have made the store in the meantime.
            for name, dataset in datasets.items():
                preflight.refuse_other_data(name, dataset, store)
            records = read_records(store)
            jobs = missing_jobs(plan, records, store)

        database.prepare(store)
        writer = Writer(store, records, {job.run.spec.benchmark.name for job in jobs})
        fingerprints = {name: dataset.fingerprints() for name, dataset in datasets.items()}
        for name, dataset in datasets.items():
            if store.pinned_data(name) is None:
                store.pin_data(name, PinnedData(fingerprints[name], dataset.notes))
        layouts = store.save_layouts(plan.layouts)
        if jobs:
            site = Site(data, cache, "cuda" if gpus else "cpu", weight_files, fingerprints)
            _run(jobs, site, store, writer, cpus, gpus, cpus_per_trial)
            records = read_records(store)
    return Outcome(layouts, records, len(missing_jobs(plan, records, store)))


def training_cost(jobs: Sequence[Job]) -> str:
    return duration(sum(core_seconds(job.run) for job in jobs if not job.from_weights))


def paper_scale_warning(jobs: Sequence[Job]) -> str | None:
    """What to tell a user who has no GPU."""
    costly = [job for job in jobs if job.run.scale == "paper" and not job.from_weights]
    if not costly:
        return None
    others = [scale for scale in BENCHMARKS[costly[0].run.spec.benchmark.name].scales if scale != "paper"]
    return (
        f"Without a GPU, training at `paper` scale takes roughly {training_cost(costly)} of CPU core time. "
        f"Cheaper: {' or '.join(f'--scale {scale}' for scale in others)}."
    )


def _run(jobs: list[Job], site: Site, store: Store, writer: Writer, cpus: int, gpus: int, cpus_per_trial: int) -> None:
    # Importing Ray takes seconds, which a launch with nothing to do should not pay.
    from orchestrator.cluster.scheduler import Resources, run_jobs

    resources = Resources(cpus, gpus, cpus_per_trial)
    say(f"Starting Ray: {min(resources.slots, len(jobs))} {'GPU' if gpus else 'CPU'} trials at a time.")
    with LaunchProgress(jobs) as progress:

        def listen(job: Job, event: Event) -> None:
            before = writer.trouble
            writer.record(job.run, event)
            if writer.trouble and not before:
                say(f"The store refuses writes, so results are held back and tried again: {writer.trouble}")
            progress.update(job, event)

        try:
            with suppress(KeyboardInterrupt):
                run_jobs(jobs, site, resources, {j.run.spec.id: store.weights(j.run.spec.id) for j in jobs}, listen)
        finally:
            writer.close()
    if writer.trouble:
        say(f"Some results could not be stored, and their runs will be trained again: {writer.trouble}")
