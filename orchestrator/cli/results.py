"""`status`, `report` and `ui`, which need only the store."""

import json
import math
import sys
from contextlib import redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from sdgbench.orchestrator.cli import following, options
from sdgbench.orchestrator.cli.completion import sweep_names
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.defaults import UI_PORT
from sdgbench.orchestrator.support.wording import plural


def status(
    runs: options.RunsOrAll = None,
    only: options.Only = None,
    store: options.StoreFolder = options.DEFAULT_STORE,
    as_json: options.Json = False,
    tracking_uri: options.TrackingUri = None,
    verify: Annotated[bool, typer.Option("--verify", help="Check every file, and name the damaged ones.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Follow the running trials until the launch ends.")] = False,
) -> None:
    """List the stored runs, with their states, versions, dates and scores.

    The scores are the last step's. The start of an id is enough. A trial reports about 50 times in a run, so under
    --watch the step of a long run moves seldom.

    --json prints `{"runs": [{"id", "benchmark", "source", "seed", "state", "metrics", ...}]}`, or with --verify
    `{"files", "damaged": [{"file", "problem", "advice"}], "notes"}`.
    """
    from sdgbench.orchestrator.api import steering, stores

    if verify and (runs or only):
        raise InputError("--verify checks the whole store, so it takes no sweep, run or --only")
    if watch:
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            following.watch(stores.open_store(store, tracking_uri))
    if verify:
        _verify(store, tracking_uri, as_json)
        return
    records = steering.status(stores.open_store(store, tracking_uri), runs or (), only or ())
    if as_json:
        entries = [
            {"id": r.id, **r.settings, "state": r.state, "scale": r.scale, "name": r.name, "versions": r.versions}
            | {"started": r.started, "ended": r.ended, "mlflow_run_id": r.mlflow_run_id, "error": r.error}
            | {"metrics": {key: value for key, value in r.metrics.items() if not math.isnan(value)}}  # JSON has no NaN
            for r in records
        ]
        print(json.dumps({"runs": entries}, indent=1, default=datetime.isoformat))
        return
    print(records)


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
            metavar="[SWEEP]...", help="By default, every sweep with a stored run.", autocompletion=sweep_names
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
    data: options.Data = None,
    port: options.Port = UI_PORT,
    plugin_files: options.Plugins = None,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Write the tables, statistics and figures, index.html, and all runs and cells as Parquet.

    It shows one variant of each sweep, and names the others. The declared scale comes first and `smoke` last, then a
    launch without --set, then the latest. A sweep that was never launched shows the runs that it shares with others.
    `paper` gives the CPerb paper's twelve tables, even if they are empty.

    A launch that was merged, or whose plugin lies inside the store, needs --plugin for a current table. --data serves
    only the images of `compare`.
    """
    from sdgbench.orchestrator.api import stores

    opened = stores.open_store(store, tracking_uri)

    from sdgbench.orchestrator.api.stored_tables import report_store

    made = report_store(opened, sweeps, out, scale, seeds, overrides, select, plugin_files, port, data)
    print(made.text)
    for message in [
        *made.messages,
        f"Wrote {', '.join(made.file_names) or 'no table'} to {out}. Open {out / 'index.html'}",
    ]:
        typer.echo(message, err=True)


def ui(
    store: options.StoreFolder = options.DEFAULT_STORE,
    port: options.Port = UI_PORT,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Serve the MLflow UI on the store, until Ctrl-C.

    It prints addresses with a new token. A browser gives that once, and a script sends it as a bearer token.
    """
    from sdgbench.orchestrator.api import stores

    opened = stores.open_store(store, tracking_uri)
    if opened.address.is_server:
        print(f"The runs are on an MLflow server, which has its own UI: {opened.address.public}")
        return
    stores.serve_ui(opened, port)
