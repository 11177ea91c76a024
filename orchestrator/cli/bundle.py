"""`bundle`."""

from pathlib import Path
from typing import Annotated

import typer

from sdgbench.orchestrator.cli import options


def bundle(
    sweeps: options.Sweeps,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder, or an earlier bundle. Required.")
    ] = None,
    store: Annotated[
        Path, typer.Option(envvar="SDGBENCH_STORE", metavar="DIR", help="A store, or a folder that `train` wrote.")
    ] = options.DEFAULT_STORE,
    weights: Annotated[bool, typer.Option("--weights", help="Add weights, predictions and figure data.")] = False,
    scale: options.Scale = None,
    seeds: Annotated[int | None, typer.Option(min=1, max=1000, metavar="N", help="Seeds 0 to N-1.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="The variant launched with this override.")
    ] = None,
    plugin_files: options.Plugins = None,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Write the tables' runs, sweeps and plugins as text, for a submission or for git. `merge` reads it.

    An earlier bundle keeps the files that you added, and the runs that the store lacks, so it can gather several
    stores. It loses the runs that its tables no longer use. Since it may have the last copy, that is refused if the
    store lacks them. So is leaving out --weights for a bundle that has weights.
    """
    from sdgbench.orchestrator.api.bundles import bundle_store

    print(bundle_store(store, tracking_uri, sweeps, out, weights, scale, seeds, overrides, plugin_files))
