"""What the command `plan` says of a launch before it begins."""

from dataclasses import replace

from sdgbench.orchestrator.api.launch_options import LaunchOptions
from sdgbench.orchestrator.api.plans import Plan
from sdgbench.orchestrator.launch.estimate import forecast
from sdgbench.orchestrator.launch.pending import chosen_for_rerun, edited_parts, launch_jobs
from sdgbench.orchestrator.launch.plan_summary import PlanSummary
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.tracking.files.spool import waiting_note
from sdgbench.orchestrator.tracking.records import read_records


def summarise(plan: Plan, options: LaunchOptions, probe: bool) -> PlanSummary:
    """What a launch would do, and cost. Creates nothing."""
    store = options.open_store()
    plan.load_plugins()
    planned = plan.in_store(store).planned
    records = read_records(store)
    outdated = chosen_for_rerun(options.rerun, planned, records)
    records = {run_id: record for run_id, record in records.items() if run_id not in outdated}
    for line in [*edited_parts(planned, records), *planned.awaited, *waiting_note(store)]:
        say(line)
    worker = replace(options.worker, plugins=plan.plugins)
    jobs = launch_jobs(planned, records, store, worker.data, rerun=outdated)
    cost = forecast(jobs, records, store, worker, options.request, probe) if jobs else None
    return PlanSummary(planned, records, store, jobs, cost)
