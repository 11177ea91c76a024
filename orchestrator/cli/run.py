"""`plan`, `run` and `demo`, and `node`, which goes with long launches."""

import json
import shlex
import shutil
import sys
from typing import Annotated

import typer

from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.cli.launch_options import GivenOptions
from sdgbench.orchestrator.cli.process import stopping_as_on_ctrl_c
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.wording import plural


def run(given: GivenOptions) -> None:
    """Train what is missing, then print the tables.

    Seed 0 of every cell is trained first, so that a whole table arrives early. Repeat the command to resume it.

    --set changes every row. It is refused for a key that the rows vary, and where it would make two rows the same runs.

    --rerun also retrains the runs that were fine-tuned from those named. Each old result stays until the new one has
    ended, and both are printed. To resume such a launch, give --rerun the runs that are left.

    With --executor local, a run has all cores and a whole GPU, and its replicas take turns. PDEN's cannot, so they need
    Ray.
    """
    from sdgbench.orchestrator.api.launches import launch_plan

    plan, checked = given.checked("signed")
    try:
        with stopping_as_on_ctrl_c():
            result, _ = launch_plan(plan, checked, checked.open_store())
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here.")
        raise typer.Exit(1) from None
    print(result.text, flush=True)
    if drawn := [layout.sweep for layout in plan.planned.layouts if layout.figure or layout.points]:
        say(f"`sdgbench report` draws the figures of {', '.join(drawn)}.")
    for message in result.messages:
        say(message)
    total = plural(result.run_count, "run")
    if cancelled := sum(each.state == "cancelled" for each in result.unfinished):
        say(f"Cancelled {cancelled} of {total}, which the same command resumes.")
    if others := len(result.unfinished) - cancelled:
        say(f"{others} of {total} did not finish. `sdgbench status` lists them, and the same command tries them again.")
    if result.unfinished or result.messages:
        raise typer.Exit(1)


def demo(
    store: options.StoreFolder = options.DEFAULT_STORE,
    scale: options.Scale = None,
    seeds: options.Seeds = None,
    cache: options.Cache = options.DEFAULT_CACHE,
    device: options.Device = "auto",
) -> None:
    """Train a small ablation through Ray and MLflow. Needs no download."""
    run(GivenOptions(["demo"], store=store, scale=scale, seeds=seeds, cache=cache, device=device))
    command = _as_typed()
    where = "" if store == options.DEFAULT_STORE else f" --store {shlex.quote(str(store))}"
    typer.echo(
        f"Browse the runs:    {command} ui{where}\n"
        f"Write the tables:   {command} report demo{where} --out sdgbench-report\n"
        f"Go on to PACS:      {command} run table-01 --only row=ERM,CPerb --scale small{where} --data DIR\n"
        "                    where DIR holds pacs/images/<domain>/<class>/ and pacs/splits/",
        err=True,
    )


def node(
    ip: Annotated[str, typer.Option(metavar="HOST", help="The address at which the other nodes reach this one.")],
    address: options.Address = None,
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="The head's port.")] = 6379,
    cpus: Annotated[int | None, typer.Option(min=0, metavar="N", help="For trials. By default, all.")] = None,
    gpus: Annotated[int | None, typer.Option(min=0, metavar="N", help="For trials. By default, all.")] = None,
) -> None:
    """Be a node of a Ray cluster until stopped: its head, or with --address one that joins it.

    Every node and the driver need the same token, in RAY_AUTH_TOKEN or `~/.ray/auth_token`. The cluster serves no Ray
    Jobs. It contacts only its own nodes, whereas a head from `ray start` also queries cloud metadata addresses.
    """
    from sdgbench.orchestrator.api.machines import serve_node

    serve_node(address, ip, port, cpus, gpus)


def _as_typed() -> str:
    """The command as the user can type it, since `make demo` activates no environment."""
    return "sdgbench" if shutil.which("sdgbench") else shlex.quote(sys.argv[0])


def plan(
    given: GivenOptions,
    runs: Annotated[bool, typer.Option("--runs", help="Also list each run, with its id and state.")] = False,
    as_json: options.Json = False,
    probe: options.Probe = False,
) -> None:
    """Show how many runs are needed, stored and shared, and what they cost.

    Creates nothing, and reads data only for --probe. Takes every option of `run`.

    A probe times up to six kinds of run, and scales the others from those. Stored runs time the launch only if they
    have each of its backbones and image sizes, and are not of `smoke` scale. GPU-hours that no GPU has timed are
    arithmetic for an H100: 48 trillion multiply-adds a second, and at least 4 ms for each forward and backward pass.
    """
    from sdgbench.orchestrator.api.overview import summarise

    overview = summarise(*given.checked("counting"), probe)
    if as_json:
        print(json.dumps(overview.as_json(), indent=1))
    else:
        print(f"{overview.run_list()}\n\n{overview}" if runs else overview)
