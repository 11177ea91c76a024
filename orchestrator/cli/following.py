"""`logs`, and the view of `status --watch`."""

import sys
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.support.console import columns, duration, say

if TYPE_CHECKING:
    from sdgbench.orchestrator.api.stores import Store

_LOOK_SECONDS = 1.0
_LOG_SECONDS = 10.0  # the least between two views in a file or a pipe


def logs(
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID", help="As `sdgbench status` or a report gives it.")],
    store: options.StoreFolder = options.DEFAULT_STORE,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Show what a run printed, and its traceback if it failed."""
    from sdgbench.orchestrator.api import stores

    record, found = stores.run_logs(stores.open_store(store, tracking_uri), run_id)
    say(f"{record.name}: {record.state}{'' if found else '. It has printed nothing.'}")
    for title, text in found.items():
        print(f"--- {title} ---", text.removesuffix("\n"), sep="\n")


def watch(store: "Store") -> None:
    """Until the launches end."""
    from rich.live import Live
    from rich.text import Text

    if not store.has_driver():
        say("No launch is running in this store.")
        return
    shown, due = "", 0.0
    with ExitStack() as held:
        live = held.enter_context(Live(auto_refresh=False, transient=True)) if sys.stdout.isatty() else None
        while store.has_driver():
            view = _view(store)
            if live:
                live.update(Text(view, no_wrap=True), refresh=True)
            elif view != shown and time.monotonic() >= due:
                print(view, end="\n\n", flush=True)
                shown, due = view, time.monotonic() + _LOG_SECONDS
            time.sleep(_LOOK_SECONDS)


def _view(store: "Store") -> str:
    from sdgbench.orchestrator.api.stores import launch_states

    if not (states := launch_states(store)):
        return "The store is in use, and no trial has started yet."
    lines = [
        [
            run_id,
            f"{trial.step:,}" + (f"/{trial.total:,}" if trial.total else ""),
            "" if trial.loss is None else f"{trial.loss:.4g}",
            "" if trial.ends is None else duration(max(trial.ends - time.time(), 0)),
            trial.name,
        ]
        for state in states
        for run_id, trial in state.trials.items()
    ]
    return "\n".join([*(state.summary for state in states), columns([["id", "step", "loss", "left", "name"], *lines])])
