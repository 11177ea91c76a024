"""`accept` and `versions`, which go with editing a plugin."""

from pathlib import Path
from typing import Annotated

import typer

from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.console import say


def accept(
    sweeps: options.Sweeps,
    plugins: options.Plugins = None,
    against: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Whose runs to keep. By default, the one launched last.")
    ] = None,
    before: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="The plugin before the edit. Runs of a GPU need it, unless git has it."),
    ] = None,
    data: options.Data = None,
    store: options.StoreFolder = options.DEFAULT_STORE,
    scale: options.Scale = None,
    seeds: options.Seeds = None,
    overrides: options.Overrides = None,
    only: options.Only = None,
    select: options.Select = None,
    cache: options.Cache = options.DEFAULT_CACHE,
    cache_limit: options.CacheLimit = None,
    device: options.Device = "auto",
    tracking_uri: options.TrackingUri = None,
) -> None:
    """After an edit, keep a plugin's stored runs if training some again shows that nothing changed.

    Give the --scale, --set and --data that you launched with. It changes no stored run. --store may be a folder that
    `train` wrote. Moving a class from a notebook into a file is an edit too. The earlier code is the version that first
    trained the runs, and never comes from the store.
    """
    given = dict(locals())
    if not plugins:
        raise InputError("give --plugin FILE, the plugin that you edited")
    from sdgbench.orchestrator.api import edits

    result = edits.accept(**given)
    print(result)
    if not result.is_accepted:
        raise typer.Exit(1)


def versions(
    name: Annotated[str, typer.Argument(metavar="METHOD", help="The name of a plugin's method or other component.")],
    diff: Annotated[
        tuple[str, str] | None, typer.Option(metavar="A B", help="Show the change of the code from A to B.")
    ] = None,
    store: options.StoreFolder = options.DEFAULT_STORE,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """List the stored versions of a plugin, or compare two.

    A commit ends in `-dirty` if the plugin had uncommitted edits, or stood in a notebook. An accepted version names the
    one whose runs it keeps. One whose code the store lacks cannot be compared or shown in a row until you launch it.
    """
    from sdgbench.orchestrator.api import versions as api

    found = api.versions(name, store=store, tracking_uri=tracking_uri)
    if diff is None:
        print(found)
    elif text := found.diff(*diff):
        print(text, end="")
    else:
        say(
            "Their texts are equal. Two versions also differ by a value that a class reads, or by a shipped base class."
        )
