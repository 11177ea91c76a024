"""`list` and `plan`."""

import json
from collections import Counter
from typing import Annotated, Any

import typer

from orchestrator.cli import options
from orchestrator.cli.launch_options import LaunchOptions
from orchestrator.errors import choose

_KINDS = {"methods": "method", "perturbations": "feature", "backbones": "backbone", "benchmarks": "benchmark"}


def list_parts(
    kind: Annotated[str | None, typer.Argument(help=f"One of: sweeps, {', '.join(_KINDS)}.")] = None,
    plugin_files: options.Plugins = None,
) -> None:
    """List the sweeps, methods, perturbations, backbones and benchmarks."""
    kinds = ["sweeps", *_KINDS] if kind is None else [choose("kind", kind, ["sweeps", *_KINDS])]

    from orchestrator.planning import plugins
    from orchestrator.planning.catalog import ROLES
    from orchestrator.planning.sweep import PAPER, load, shipped

    plugins.load_all(plugin_files or ())
    for each in kinds:
        print(f"{each}:")
        if each == "sweeps":
            entries = {name: [load(name).title] for name in shipped()} | {PAPER: ["All twelve tables"]}
        else:
            entries = {name: _description(part) for name, part in sorted(ROLES[_KINDS[each]].classes.items())}
        for name, lines in entries.items():
            print(f"  {name:<12} " + f"\n{'':15}".join(lines))
        print()


def plan(given: LaunchOptions, as_json: options.Json = False) -> None:
    """Show which runs are needed, stored and shared, and what they cost.

    Reads no data and creates nothing. Takes every option of `run`, so that one word turns it into the launch.
    """
    from orchestrator.launch.agenda import chosen_for_rerun, edited_parts, missing_jobs, planned_state
    from orchestrator.launch.progress import training_cost
    from orchestrator.report.formats.text import columns
    from orchestrator.tracking.records import read_records
    from orchestrator.tracking.spool import waiting_note
    from orchestrator.tracking.store import Store
    from orchestrator.training.inputs import domain_of

    given.site()
    planned, opened = given.plan(), Store(given.store, given.tracking_uri)
    records = read_records(opened)
    outdated = chosen_for_rerun(given.rerun or (), planned, records)
    records = {run_id: record for run_id, record in records.items() if run_id not in outdated}
    for line in [*edited_parts(planned, records), *waiting_note(opened)]:
        typer.echo(line, err=True)
    jobs = missing_jobs(planned, records, opened)
    work = {job.run.spec.id: "evaluate" if job.from_weights else "train" for job in jobs}
    states = {run.spec.id: planned_state(run.spec, records) for run in planned.runs}
    impossible = {(t.sweep, cell.row): cell.impossible for t in planned.layouts for cell in t.cells if cell.impossible}

    if as_json:
        runs = [
            {"id": run.spec.id, **run.spec.parameters(), "state": states[run.spec.id], "work": work.get(run.spec.id)}
            | {"scale": run.scale, "rows": [{"sweep": sweep, "row": row} for sweep, row in run.rows]}
            for run in planned.runs
        ]
        reasons = [{"sweep": sweep, "row": row, "reason": reason} for (sweep, row), reason in impossible.items()]
        print(json.dumps({"runs": runs, "not_applicable": reasons}, indent=1))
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
    if counts["train"]:
        print(f"Training takes roughly {training_cost(jobs)} of CPU core time; a GPU is far faster.")


def _description(part: type[Any]) -> list[str]:
    from orchestrator.planning.settings import REQUIRED, declared
    from orchestrator.planning.spec import as_text

    lines = [(part.__doc__ or "").strip().partition("\n")[0]]
    if settings := declared(part).values():
        lines.append(
            "settings: "
            + ", ".join(
                s.name if s.default is REQUIRED else f"{s.name}={as_text(s.parse(s.default))}" for s in settings
            )
        )
    for label, attribute in {"positions": "strides", "sources": "sources", "scales": "scales"}.items():
        if isinstance(getattr(part, attribute, None), dict):
            lines.append(f"{label}: {', '.join(getattr(part, attribute))}")
    return lines
