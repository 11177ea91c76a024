"""`train` and `merge`: training on a machine without Ray or MLflow, and bringing the results home."""

import math
import shlex
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.cli.launch_options import GivenOptions
from sdgbench.orchestrator.cli.process import stopping_as_on_ctrl_c
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support import defaults
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.wording import plural

# The options of `run` that are about a store, MLflow or Ray.
NOT_FOR_TRAIN = (
    "store",
    "tracking_uri",
    "executor",
    "address",
    "autoscale",
    "gpus_per_trial",
    "max_concurrent",
    "stall_timeout",
)


def train(
    given: GivenOptions,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder for the results. Required.")] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="Save a checkpoint and stop, this long after the start.")
    ] = None,
) -> None:
    """Train without Ray or MLflow, into a folder that `merge` takes into a store.

    It trains as `run --executor local` does, and takes at least one step however short --minutes is. It does not know
    what your store holds, so leave that out with --only.
    """
    started = time.monotonic()
    if out is None:
        raise InputError("give --out DIR, the folder for the results")
    if minutes is not None and not minutes > 0:
        raise InputError(f"--minutes is {minutes:g}, and must be above 0")
    from sdgbench.orchestrator.api.launches import train_into

    plan, checked = replace(given, executor="local").checked()
    deadline = started + 60 * (minutes or math.inf)
    try:
        with stopping_as_on_ctrl_c():
            result, was_stopped = train_into(out, plan, checked, deadline)
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here.")
        raise typer.Exit(1) from None
    print(result.text, flush=True)
    for message in result.messages:
        say(message)
    for run in result.unfinished:
        if run.error:
            say(f"{run}. Its traceback is in {out / 'runs' / run.id / 'artifacts'}")
    if result.unfinished:
        cause = "The time is up. " if was_stopped and time.monotonic() >= deadline else ""
        left = f"{len(result.unfinished)} of {plural(result.run_count, 'run')}"
        left += " is" if len(result.unfinished) == 1 else " are"
        say(f"{cause}{left} left. The same command resumes the launch.")
    say(f"To take the results into a store: sdgbench merge {shlex.quote(str(out))} --store {defaults.STORE}")
    if result.unfinished or result.messages:
        raise typer.Exit(1)


def merge(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Stores, or folders that `train` wrote.")],
    store: options.StoreFolder = options.DEFAULT_STORE,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Take the runs of other stores, or of `train`, into the store. Makes it if need be.

    It takes bundles too. Before it writes, it refuses a source that has other data, is damaged, is being written to,
    has results that wait for its MLflow, or does not fit on the disk. Repeat a merge that was interrupted.
    """
    from sdgbench.orchestrator.api.merges import merge_into

    try:
        with stopping_as_on_ctrl_c():
            print(merge_into(store, tracking_uri, sources))
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here.")
        raise typer.Exit(1) from None
