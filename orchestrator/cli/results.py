"""`status`, `report`, `ui` and `export`, which need only the store."""

import json
import math
import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from sdgbench.orchestrator.cli import following, options
from sdgbench.orchestrator.cli.completion import sweep_names
from sdgbench.orchestrator.cli.questions import agrees
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.console import columns
from sdgbench.orchestrator.support.defaults import UI_PORT
from sdgbench.orchestrator.support.files import absolute
from sdgbench.orchestrator.support.wording import plural


def status(
    store: options.StoreFolder = options.DEFAULT_STORE,
    as_json: options.Json = False,
    tracking_uri: options.TrackingUri = None,
    verify: Annotated[bool, typer.Option("--verify", help="Check every file, and name the damaged ones.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Follow the running trials until the launch ends.")] = False,
) -> None:
    """List every run in the store."""
    from sdgbench.orchestrator.api import stores

    if watch:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            following.watch(stores.open_store(store, tracking_uri))
    if verify:
        _verify(store, tracking_uri, as_json)
        return
    records = stores.stored_runs(stores.open_store(store, tracking_uri)).values()
    if as_json:
        runs = [
            {"id": r.id, **r.spec.parameters(), "state": r.state, "scale": r.tags.get("scale"), "name": r.name}
            | {"mlflow_run_id": r.mlflow_id, "error": r.error}
            | {"metrics": {key: value for key, value in r.metrics.items() if not math.isnan(value)}}  # JSON has no NaN
            for r in records
        ]
        print(json.dumps({"runs": runs}, indent=1))
        return
    lines = [[r.id, r.state, r.spec.dataset, r.tags.get("scale", ""), r.name] for r in records]
    print(columns([["id", "state", "benchmark", "scale", "name"], *lines]), end="\n\n")
    for record in records:
        if record.error:
            print(f"{record.id}: {record.error}")
    states = Counter(record.state for record in records)
    print(", ".join([plural(len(records), "run"), *(f"{count:,} {state}" for state, count in sorted(states.items()))]))


def _verify(store: Path, tracking_uri: str | None, as_json: bool) -> None:
    from sdgbench.orchestrator.api.stores import verify

    found = verify(store, tracking_uri)
    if as_json:
        damaged = [{"file": str(d.path), "problem": d.problem, "advice": d.advice} for d in found.damaged]
        print(json.dumps({"files": found.files, "damaged": damaged, "notes": found.notes}, indent=1))
    else:
        for each in found.damaged:
            print(f"{each.path} {each.problem}.\n  {each.advice}")
        checked = f"Checked {plural(found.files, 'file')}: {len(found.damaged):,} damaged or missing."
        print("\n".join([*found.notes, checked]))
    if found.damaged:
        raise typer.Exit(1)


def report(
    sweeps: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SWEEP]...", help="By default, every launch and shipped table.", autocompletion=sweep_names
        ),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")] = Path("sdgbench-report"),
    store: options.StoreFolder = options.DEFAULT_STORE,
    scale: options.Scale = None,
    seeds: Annotated[int | None, typer.Option(min=1, max=1000, metavar="N", help="Only seeds 0 to N-1.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="The variant launched with this override.")
    ] = None,
    select: options.Select = None,
    port: options.Port = UI_PORT,
    plugin_files: options.Plugins = None,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Write the tables, statistics and figures, index.html, and all runs and cells as Parquet."""
    from sdgbench.orchestrator.api import stores

    opened = stores.open_store(store, tracking_uri)

    from sdgbench.orchestrator.api.reports import report_store

    made = report_store(opened, sweeps, out, scale, seeds, overrides, select, plugin_files, port)
    print(made.text)
    for message in [*made.messages, f"Wrote {', '.join(made.tables)} to {out}. Open {out / 'index.html'}"]:
        typer.echo(message, err=True)


def ui(
    store: options.StoreFolder = options.DEFAULT_STORE,
    port: options.Port = UI_PORT,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Serve the MLflow UI on the store, until Ctrl-C."""
    from sdgbench.orchestrator.api import stores

    opened = stores.open_store(store, tracking_uri)
    if opened.address.is_server:
        print(f"The runs are on an MLflow server, which has its own UI: {opened.address.public}")
        return
    stores.serve_ui(opened, port)


def export(
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID", help="As `sdgbench status` or a report gives it.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The safetensors file to write.")],
    store: options.StoreFolder = options.DEFAULT_STORE,
    plugin_files: options.Plugins = None,
    tracking_uri: options.TrackingUri = None,
    average: Annotated[str | None, typer.Option(metavar="NAME", help="A weight average, such as swad.")] = None,
    yes: options.Yes = False,
) -> None:
    """Write a run's trained weights, for the plain torchvision or timm model, or for `sdgbench.load_model`."""
    from sdgbench.orchestrator.api import stores

    opened = stores.open_store(store, tracking_uri)
    if absolute(out).is_file() and not (yes or agrees(f"Overwrite {out}?")):
        raise InputError(f"{out} exists, and was left as it is. Choose another --out, or add --yes to overwrite it.")

    from sdgbench.orchestrator.api import exports

    for name, value in exports.export(opened, run_id, out, average, plugin_files or ()).items():
        print(f"{name}: {value}")
    typer.echo(f"Wrote {out}", err=True)
