"""`run` and `demo`."""

import shlex
import shutil
import signal
import sys

import typer

from orchestrator.cli import options
from orchestrator.console import say
from orchestrator.files import absolute


def run(
    sweeps: options.Sweeps,
    data: options.Data = None,
    store: options.StoreFolder = options.DEFAULT_STORE,
    scale: options.Scale = None,
    seeds: options.Seeds = None,
    overrides: options.Overrides = None,
    only: options.Only = None,
    cache: options.Cache = options.DEFAULT_CACHE,
    device: options.Device = "auto",
    cpus_per_trial: options.CpusPerTrial = None,
    cache_limit: options.CacheLimit = options.DEFAULT_CACHE_LIMIT,
) -> None:
    """Train what is missing, then print the tables."""
    from orchestrator.data.cache import Cache
    from orchestrator.launch.driver import launch
    from orchestrator.launch.preflight import find_resources
    from orchestrator.planning.plan import make_plan
    from orchestrator.report.table import build_table
    from orchestrator.report.text import plain
    from orchestrator.tracking.store import Store

    plan = make_plan(sweeps, scale=scale, seeds=seeds, overrides=overrides or (), only=only or ())
    opened = Store(store)
    resources = find_resources(device, cpus_per_trial)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        outcome = launch(plan, opened, data and absolute(data), Cache(absolute(cache), cache_limit * 2**30), resources)
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here.")
        raise typer.Exit(1) from None
    print("\n".join(plain(build_table(layout, outcome.records, opened)) for layout in outcome.layouts), flush=True)
    if outcome.unfinished:
        say(
            f"{outcome.unfinished} of {len(plan.runs)} runs did not finish. `sdgbench status` lists them, "
            "and the same command tries them again."
        )
        raise typer.Exit(1)


def demo(
    store: options.StoreFolder = options.DEFAULT_STORE,
    scale: options.Scale = None,
    seeds: options.Seeds = None,
    cache: options.Cache = options.DEFAULT_CACHE,
    device: options.Device = "auto",
) -> None:
    """Train a small ablation through Ray and MLflow. Needs no download."""
    run(["demo"], store=store, scale=scale, seeds=seeds, cache=cache, device=device)
    command = _as_typed()
    where = "" if store == options.DEFAULT_STORE else f" --store {shlex.quote(str(store))}"
    typer.echo(
        f"Browse the runs:    {command} ui{where}\n"
        f"Write the tables:   {command} report demo{where} --out sdgbench-report\n"
        f"Go on to PACS:      {command} run table-01 --only row=ERM,CPerb --scale small{where} --data DIR\n"
        "                    where DIR holds pacs/images/<domain>/<class>/ and pacs/splits/",
        err=True,
    )


def _as_typed() -> str:
    """The command as the user can type it, since `make demo` activates no environment."""
    return "sdgbench" if shutil.which("sdgbench") else shlex.quote(sys.argv[0])
