"""What a plan still needs, given the store."""

from collections.abc import Collection
from dataclasses import replace

from orchestrator.planning.plan import Plan, PlannedRun
from orchestrator.planning.spec import RunSpec
from orchestrator.tracking.records import RunRecord
from orchestrator.tracking.store import Store
from orchestrator.training.job import Job

Absent = Collection[tuple[str, str]]  # the dataset and name of each target domain that is not at hand


def missing_jobs(plan: Plan, records: dict[str, RunRecord], store: Store, absent: Absent = ()) -> list[Job]:
    jobs = {run.spec.id: _job(_without(absent, run), records, store) for run in plan.runs}
    for run in plan.runs:
        own, children = jobs[run.spec.id], [jobs[child.spec.id] for child in run.children]
        awaited = any(job and not job.from_weights for job in children)
        if awaited and not has_weights(run.spec, records, store):
            needs = own.run if own else replace(run, evaluations=[])
            jobs[run.spec.id] = Job(replace(needs, keep_weights=True))
    return [job for job in jobs.values() if job]


def is_ready(job: Job, records: dict[str, RunRecord], store: Store) -> bool:
    """A run that fine-tunes another waits for its weights."""
    parent = job.run.spec.parent
    return parent is None or job.from_weights or has_weights(parent, records, store)


def has_weights(spec: RunSpec, records: dict[str, RunRecord], store: Store) -> bool:
    return spec.id in records and records[spec.id].state == "finished" and store.weights(spec.id).exists()


def is_trained(record: RunRecord | None) -> bool:
    return record is not None and record.state in ("finished", "diverged")


def planned_state(spec: RunSpec, records: dict[str, RunRecord]) -> str:
    if spec.id in records:
        return records[spec.id].state
    parent = records.get(spec.parent.id) if spec.parent else None
    return "blocked" if parent and parent.state in ("failed", "diverged") else "new"


def _without(absent: Absent, run: PlannedRun) -> PlannedRun:
    possible = [evaluation for evaluation in run.evaluations if (run.spec.dataset, evaluation.domain) not in absent]
    if possible == run.evaluations:
        return run
    return replace(run, evaluations=possible, keep_weights=run.keep_weights or run.keep_for_late_targets)


def _job(run: PlannedRun, records: dict[str, RunRecord], store: Store) -> Job | None:
    record = records.get(run.spec.id)
    parent = records.get(run.spec.parent.id) if run.spec.parent else None
    if parent and parent.state == "diverged":
        return None
    if record is None or not is_trained(record):
        return Job(run)
    lacking = [evaluation for evaluation in run.evaluations if evaluation.key not in record.metrics]
    if record.state == "diverged" or not lacking:
        return None
    # Only the last stage's weights are stored.
    from_weights = has_weights(run.spec, records, store) and not any(evaluation.stage for evaluation in lacking)
    return Job(replace(run, evaluations=lacking, evaluation_count=1), from_weights)
