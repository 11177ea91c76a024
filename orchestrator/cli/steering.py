"""`cancel`, `delete` and `prune`."""

from typing import TYPE_CHECKING, Annotated

import typer

from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.cli.questions import agrees
from sdgbench.orchestrator.errors import InputError

if TYPE_CHECKING:
    from sdgbench.orchestrator.api.steering import Affected
    from sdgbench.orchestrator.api.stores import Store


def cancel(runs: options.Runs, only: options.Only = None, store: options.StoreFolder = options.DEFAULT_STORE) -> None:
    """Stop some runs of a running launch, which trains the rest. The same `run` later resumes them.

    A run ends within seconds, or at its next report under `--executor local`, and keeps its last checkpoint. The launch
    ends with status 1. A run that another running row uses too is spared, unless you name that row or the run's id.
    """
    from sdgbench.orchestrator.api import steering, stores

    print(steering.cancel(stores.open_store(store), runs, only or ()))


def delete(
    runs: options.Runs,
    only: options.Only = None,
    yes: options.Yes = False,
    store: options.StoreFolder = options.DEFAULT_STORE,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Delete stored runs, with their weights and checkpoints. Lists them and asks first.

    A sweep stands for its runs at every scale, and of every version of its code. MLflow can still restore their scores.
    Without a terminal, nothing is deleted unless you give --yes.
    """
    from sdgbench.orchestrator.api import steering, stores

    opened = stores.open_store(store, tracking_uri)
    _ask_and_delete(opened, steering.to_delete(opened, runs, only or ()), yes)


def prune(
    runs: options.RunsOrAll = None,
    only: options.Only = None,
    keep_winners: Annotated[
        bool, typer.Option("--keep-winners", help="Keep the runs that tables show, such as a search's winners.")
    ] = False,
    select: options.Select = None,
    yes: options.Yes = False,
    store: options.StoreFolder = options.DEFAULT_STORE,
    tracking_uri: options.TrackingUri = None,
) -> None:
    """Delete stored weights, and keep the results. Lists the runs and asks first.

    --keep-winners follows the sweep's selection rule, or --select. It also keeps all candidates of a search that is not
    decided yet.
    """
    from sdgbench.orchestrator.api import steering, stores

    opened = stores.open_store(store, tracking_uri)
    _ask_and_delete(opened, steering.to_prune(opened, runs or (), only or (), keep_winners, select), yes)


def _ask_and_delete(store: "Store", listed: "Affected", yes: bool) -> None:
    from sdgbench.orchestrator.api.steering import carry_out

    if listed.listing:
        print(listed.listing, flush=True)
    if not listed.runs:
        print("There is nothing to delete.")
    elif yes or agrees(f"Delete {listed.subject}?"):
        print(carry_out(store, listed).summary)
    else:
        raise InputError(f"nothing was deleted. Add --yes to delete {listed.subject}.")
