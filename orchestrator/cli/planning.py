"""`plan`."""

import json
from collections import Counter
from dataclasses import asdict

import typer

from orchestrator.cli import options
from orchestrator.cli.launch_options import LaunchOptions


def plan(given: LaunchOptions, as_json: options.Json = False, probe: options.Probe = False) -> None:
    """Show which runs are needed, stored and shared, and what they cost.

    Creates nothing, and reads data only for --probe. Takes every option of `run`.
    """
    from orchestrator.launch.agenda import chosen_for_rerun, edited_parts, missing_jobs, planned_state
    from orchestrator.launch.forecast import forecast
    from orchestrator.report.formats.text import columns
    from orchestrator.tracking.records import read_records
    from orchestrator.tracking.spool import waiting_note
    from orchestrator.tracking.store import Store
    from orchestrator.training.inputs import domain_of

    site, planned, opened = given.site(), given.plan(), Store(given.store, given.tracking_uri)
    records = read_records(opened)
    outdated = chosen_for_rerun(given.rerun or (), planned, records)
    records = {run_id: record for run_id, record in records.items() if run_id not in outdated}
    for line in [*edited_parts(planned, records), *waiting_note(opened)]:
        typer.echo(line, err=True)
    jobs = missing_jobs(planned, records, opened)
    work = {job.run.spec.id: "evaluate" if job.from_weights else "train" for job in jobs}
    states = {run.spec.id: planned_state(run.spec, records) for run in planned.runs}
    impossible = {(t.sweep, cell.row): cell.impossible for t in planned.layouts for cell in t.cells if cell.impossible}
    cost = forecast(jobs, records, opened, site, given.request(), probe) if jobs else None

    if as_json:
        runs = [
            {"id": run.spec.id, **run.spec.parameters(), "state": states[run.spec.id], "work": work.get(run.spec.id)}
            | {"scale": run.scale, "rows": [{"sweep": sweep, "row": row} for sweep, row in run.rows]}
            for run in planned.runs
        ]
        reasons = [{"sweep": sweep, "row": row, "reason": reason} for (sweep, row), reason in impossible.items()]
        print(json.dumps({"runs": runs, "not_applicable": reasons, "estimate": cost and asdict(cost)}, indent=1))
        return

    lines = [
        [
            run.spec.id,
            states[run.spec.id],
            work.get(run.spec.id, "-"),
            run.spec.source,
            str(run.spec.seed),
            "; ".join(f"{sweep}: {row}" for sweep, row in run.rows) or "runs that fine-tune it",
        ]
        for run in planned.runs
    ]
    print(columns([["id", "state", "work", "source", "seed", "used by"], *lines]), end="\n\n")
    for (sweep, row), reason in impossible.items():
        print(f"Not applicable: {sweep}: {row} ({reason})")
    counts = Counter(work.values())
    shared = sum(len(run.rows) > 1 for run in planned.runs)
    scales = " and ".join(dict.fromkeys(layout.scale for layout in planned.layouts))
    print(
        f"{len(planned.runs):,} runs at {scales} scale, {shared:,} of them shared between rows: "
        f"{len(planned.runs) - len(jobs):,} stored, {counts['train']:,} to train, "
        f"{counts['evaluate']:,} to evaluate from stored weights."
    )
    if again := sum(task == "train" and states[run_id] == "finished" for run_id, task in work.items()):
        print(f"{again:,} finished runs are trained again: no stored weights give what is needed.")
    lacking = {
        (job.run.spec.dataset, domain_of(e, job.run.spec))
        for job in jobs
        if states[job.run.spec.id] == "finished"
        for e in job.run.evaluations
    }
    if unseen := sorted(f"{dataset} {name}" for dataset, name in lacking if name not in opened.pinned_data(dataset)):
        print(f"Finished runs are scored on {', '.join(unseen)} only once `run` finds that data.")
    if cost:
        print("\n".join(cost.sentences(len(jobs))))
