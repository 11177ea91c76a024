"""`plan`."""

import json

import typer

from orchestrator.cli import options
from orchestrator.cli.launch_options import LaunchOptions


def plan(given: LaunchOptions, as_json: options.Json = False, probe: options.Probe = False) -> None:
    """Show which runs are needed, stored and shared, and what they cost.

    Creates nothing, and reads data only for --probe. Takes every option of `run`.
    """
    from orchestrator.launch.agenda import chosen_for_rerun, edited_parts, missing_jobs
    from orchestrator.launch.forecast import forecast
    from orchestrator.launch.overview import Overview
    from orchestrator.tracking.records import read_records
    from orchestrator.tracking.spool import waiting_note
    from orchestrator.tracking.store import Store

    site, planned, store = given.site(), given.plan(), Store(given.store, given.tracking_uri)
    records = read_records(store)
    outdated = chosen_for_rerun(given.rerun or (), planned, records)
    records = {run_id: record for run_id, record in records.items() if run_id not in outdated}
    for line in [*edited_parts(planned, records), *waiting_note(store)]:
        typer.echo(line, err=True)
    jobs = missing_jobs(planned, records, store)
    cost = forecast(jobs, records, store, site, given.request(), probe) if jobs else None
    overview = Overview(planned, records, store, jobs, cost)
    print(json.dumps(overview.as_json(), indent=1) if as_json else "\n".join(overview.lines()))
