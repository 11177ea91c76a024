"""What a plan still needs, given the store."""

from dataclasses import replace

from orchestrator.planning.plan import Plan, PlannedRun
from orchestrator.tracking.records import RunRecord
from orchestrator.tracking.store import Store
from orchestrator.training.job import Job


def missing_jobs(plan: Plan, records: dict[str, RunRecord], store: Store) -> list[Job]:
    return [job for run in plan.runs if (job := _job(run, records.get(run.spec.id), store))]


def _job(run: PlannedRun, record: RunRecord | None, store: Store) -> Job | None:
    if record is None or record.state not in ("finished", "diverged"):
        return Job(run)
    lacking = [evaluation for evaluation in run.evaluations if evaluation.key not in record.metrics]
    if record.state == "diverged" or not lacking:
        return None
    return Job(replace(run, evaluations=lacking, evaluation_count=1), from_weights=store.weights(run.spec.id).exists())
