"""The driver: the one process that holds the store and writes to it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.console import say
from orchestrator.data.cache import Cache
from orchestrator.errors import InputError
from orchestrator.launch import preflight
from orchestrator.launch.agenda import is_ready, missing_jobs
from orchestrator.launch.progress import LaunchProgress, duration
from orchestrator.launch.survey import Survey
from orchestrator.planning.layout import Layout
from orchestrator.planning.plan import Plan
from orchestrator.tracking import database
from orchestrator.tracking.records import RunRecord, read_records
from orchestrator.tracking.store import Store
from orchestrator.tracking.writer import Writer
from orchestrator.training.events import Event
from orchestrator.training.job import Job, Resources, Site


@dataclass(frozen=True)
class Outcome:
    layouts: list[Layout]
    records: dict[str, RunRecord]
    unfinished: int


def launch(plan: Plan, store: Store, data: Path | None, cache: Cache, resources: Resources) -> Outcome:
    """Train and evaluate whatever the plan needs and the store lacks. Paths must be absolute."""
    if data is not None and data.resolve() in (store.folder, cache.folder.resolve()):
        raise InputError(f"{data} holds the datasets and is never written to. Put the store and the cache elsewhere.")
    with ExitStack() as held:
        # A new store is made only after every check has passed.
        if existed := store.exists:
            held.enter_context(store.driving())
        records = read_records(store)
        survey = Survey(plan, records, data, store)
        survey.refuse_other_data(store)
        jobs = missing_jobs(plan, records, store, survey.absent)
        preflight.check_packages(jobs)
        weight_files = preflight.fetch_weights(plan, jobs, survey)
        say(f"{len(plan.runs)} runs: {len(plan.runs) - len(jobs)} stored, {len(jobs)} to do.")
        if jobs:
            for note in survey.notes() + ([] if resources.gpus else _paper_scale_warning(jobs)):
                say(note)
            preflight.decode_images(jobs, survey, replace(cache, workers=resources.cpus))
        if not existed:
            held.enter_context(store.driving())
            # Another launch may have made the store in the meantime.
            survey.refuse_other_data(store)
            records = read_records(store)
            jobs = missing_jobs(plan, records, store, survey.absent)

        database.prepare(store)
        writer = Writer(store, records, {job.run.spec.dataset for job in jobs})
        for dataset, domains in survey.found.items():
            store.pin_data(dataset, domains)
        layouts = store.save_layouts(plan.layouts)
        if jobs:
            fingerprints = {name: {k: d.sets for k, d in domains.items()} for name, domains in survey.found.items()}
            cache = replace(cache, workers=resources.cpus_per_trial)
            site = Site(data, cache, "cuda" if resources.gpus else "cpu", weight_files, fingerprints)
            _run(jobs, site, resources, store, writer)
            records = read_records(store)
    return Outcome(layouts, records, len(missing_jobs(plan, records, store, survey.absent)))


def training_cost(jobs: Sequence[Job]) -> str:
    return duration(sum(job.run.core_seconds for job in jobs if not job.from_weights))


def _paper_scale_warning(jobs: Sequence[Job]) -> list[str]:
    costly = [job for job in jobs if job.run.scale == "paper" and not job.from_weights]
    warning = (
        f"Without a GPU, training at `paper` scale takes roughly {training_cost(costly)} of CPU core time. "
        "Cheaper: --scale small or --scale smoke."
    )
    return [warning] if costly else []


def _run(jobs: list[Job], site: Site, resources: Resources, store: Store, writer: Writer) -> None:
    # Importing Ray takes seconds, which a launch with nothing to do should not pay.
    from orchestrator.cluster.scheduler import run_jobs

    say(f"Starting Ray: {min(resources.slots, len(jobs))} {'GPU' if resources.gpus else 'CPU'} trials at a time.")
    with LaunchProgress(jobs) as progress:

        def listen(job: Job, event: Event) -> None:
            before = writer.trouble
            writer.record(job.run, event)
            if writer.trouble and not before:
                say(f"The store refuses writes, so results are held back and tried again: {writer.trouble}")
            progress.update(job, event)

        specs = [spec for job in jobs for spec in (job.run.spec, job.run.spec.parent) if spec]
        weights = {spec.id: store.weights(spec.id) for spec in specs}
        try:
            with suppress(KeyboardInterrupt):
                for wave in _waves(jobs, store):
                    run_jobs(wave, site, resources, weights, listen)
                    if not progress.has_ended(wave):  # Tune takes Ctrl-C for itself
                        break
        finally:
            writer.close()
    if writer.trouble:
        say(f"Some results could not be stored, and their runs will be trained again: {writer.trouble}")


def _waves(jobs: list[Job], store: Store) -> Iterator[list[Job]]:
    """The jobs that can start now, and then those whose parents finished among them."""
    for _ in range(2):
        records = read_records(store) if any(job.run.spec.parent for job in jobs) else {}
        ready = {job.run.spec.id: job for job in jobs if is_ready(job, records, store)}
        jobs = [job for job in jobs if job.run.spec.id not in ready]
        if ready:
            yield list(ready.values())
