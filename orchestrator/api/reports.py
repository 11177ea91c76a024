"""`sdgbench.report` and `sdgbench.load_runs`."""

import warnings

import pandas as pd

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument
from sdgbench.orchestrator.api.calls import isolated_call
from sdgbench.orchestrator.api.plans import Plan, Plugins, Sweeps
from sdgbench.orchestrator.api.results import Report
from sdgbench.orchestrator.api.stored_tables import report_store
from sdgbench.orchestrator.planning.sweep.python_values import Options
from sdgbench.orchestrator.report.runs import edited_between, runs_frame
from sdgbench.orchestrator.support import defaults, host
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.records import read_records


def report(
    sweeps: Plan | Sweeps | None = None,
    *,
    store: PathArgument | None = None,
    out: PathArgument | None = None,
    scale: str | None = None,
    seeds: int | None = None,
    overrides: Options | None = None,
    select: str | None = None,
    plugins: Plugins | None = None,
    tracking_uri: str | None = None,
    port: int = defaults.UI_PORT,
    data: PathArgument | None = None,
) -> Report:
    """Read tables from the store. With `out`, also write the files of the command `report` to that folder.

    `sweeps` is a plan, or what `sdgbench.plan` takes. By default it is every launch, and the shipped tables that
    have a stored run. Each is planned again with today's code and files. Its launch supplies whichever of `scale`,
    `seeds` and `overrides` is not given, and a launch at the declared scale comes first. `store` is by
    default SDGBENCH_STORE, or else ./sdgbench-store. `data` is needed only to show the images of a sweep's
    `compare`. Raises `InputError` for bad input.
    """
    with isolated_call():
        uri = arguments.optional_text("tracking_uri", arguments.or_variable("tracking_uri", tracking_uri))
        opened = Store.existing(arguments.store_folder(store), uri)
        folder, port = arguments.path("out", out), arguments.whole_number("port", port, 1, 65535)
        images = arguments.path("data", arguments.or_variable("data", data))
        made = report_store(opened, sweeps, folder, scale, seeds, overrides, select, plugins, port, images)
    for message in made.messages:
        say(message)
    return made


def load_runs(store: PathArgument | None = None, tracking_uri: str | None = None) -> pd.DataFrame:
    """A row for each run in the store, and a column for each setting and each score at the last step.

    `store` is by default SDGBENCH_STORE, or else ./sdgbench-store.
    Runs that did not finish are there too, with their `state` and no scores. `tracking_uri` is needed only to give a
    password, since a store remembers where its runs are. Raises `InputError` if there is no such store, and warns if
    a part's code changed between runs.
    """
    with host.left_as_it_was():  # it builds no part, so it need not wait for a launch in another thread
        opened = Store.existing(arguments.store_folder(store), arguments.optional_text("tracking_uri", tracking_uri))
        records = read_records(opened).values()
        frame = runs_frame(records)
    if edited := edited_between(records):
        message = f"The code of {' and '.join(edited)} changed between these runs. The column `revisions` tells which."
        warnings.warn(message, stacklevel=2)
    return frame
