"""What a plan still needs, given the store."""

from collections.abc import Collection
from dataclasses import replace

from orchestrator.planning.plan import Plan, PlannedRun
from orchestrator.tracking.records import RunRecord
from orchestrator.tracking.store import Store
from orchestrator.training.job import Job

Absent = Collection[tuple[str, str]]  # the dataset and name of each target domain that is not at hand


def missing_jobs(plan: Plan, records: dict[str, RunRecord], store: Store, absent: Absent = ()) -> list[Job]:
    return [job for run in plan.runs if (job := _job(_without(absent, run), records.get(run.spec.id), store))]


def is_trained(record: RunRecord | None) -> bool:
    return record is not None and record.state in ("finished", "diverged")


def _without(absent: Absent, run: PlannedRun) -> PlannedRun:
    possible = [evaluation for evaluation in run.evaluations if (run.spec.dataset, evaluation.domain) not in absent]
    if possible == run.evaluations:
        return run
    return replace(run, evaluations=possible, keep_weights=run.keep_weights or run.keep_for_late_targets)


def _job(run: PlannedRun, record: RunRecord | None, store: Store) -> Job | None:
    if record is None or not is_trained(record):
        return Job(run)
    lacking = [evaluation for evaluation in run.evaluations if evaluation.key not in record.metrics]
    if record.state == "diverged" or not lacking:
        return None
    return Job(replace(run, evaluations=lacking, evaluation_count=1), from_weights=store.weights(run.spec.id).exists())
