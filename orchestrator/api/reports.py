"""`sdgbench.report` and `sdgbench.load_runs`."""

import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument
from sdgbench.orchestrator.api.calls import isolated_call
from sdgbench.orchestrator.api.plans import Plan, Plugins, Sweeps, refuse_further_options
from sdgbench.orchestrator.api.results import Report
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.sweep.loading import MOST_SEEDS
from sdgbench.orchestrator.planning.sweep.python_values import Options, set_options
from sdgbench.orchestrator.registry import plugins as plugin_loading
from sdgbench.orchestrator.report.damage import without_damaged
from sdgbench.orchestrator.report.judge import StoreJudge
from sdgbench.orchestrator.report.model_selection import Results
from sdgbench.orchestrator.report.replanning import Request, load_plugins
from sdgbench.orchestrator.report.runs import edited_between, runs_frame
from sdgbench.orchestrator.report.sweep_report import SweepReport, compose
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.variants import choose_layouts, planned_layouts
from sdgbench.orchestrator.support import defaults, host
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.files import absolute
from sdgbench.orchestrator.tracking.files.spool import waiting_note
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.mlflow import database_check
from sdgbench.orchestrator.tracking.records import RunRecord, read_records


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


def report_store(
    store: Store,
    sweeps: Plan | Sweeps | None,
    out: Path | None,
    scale: str | None,
    seeds: int | None,
    overrides: Options | None,
    select: str | None,
    plugins: Plugins | None,
    port: int,
    data: Path | None = None,
) -> Report:
    records = read_records(store)
    tables, messages = stored_tables(store, records, sweeps, scale, seeds, overrides, select, plugins)

    def composed(table: Table) -> SweepReport:
        if not table.layout.style.compare:
            return compose(table)
        from sdgbench.orchestrator.api.thumbnails import ImagesAtHand  # the code that trains

        load_plugins_of(table.layout, store, sweeps, plugins)  # one may be the benchmark
        return compose(table, ImagesAtHand(data and absolute(data)))

    lacking = _write(list(map(composed, tables)), records, store, out, port) if out else {}
    for table in tables:
        name = table.layout.sweep
        messages += [f"{name}: {line}" for line in lacking.get(name, [])]
    return Report(tables, [*messages, *waiting_note(store)], hides_empty=not sweeps)


def stored_tables(
    store: StoreFiles,
    records: dict[str, RunRecord],
    sweeps: Plan | Sweeps | None,
    scale: str | None,
    seeds: int | None,
    overrides: Options | None,
    select: str | None,
    plugins: Plugins | None,
) -> tuple[list[Table], list[str]]:
    """Those that a report shows, and its messages about which they are."""
    rule = arguments.rule("select", select)
    if isinstance(sweeps, Plan):
        refuse_further_options(scale=scale, seeds=seeds, overrides=overrides, plugins=plugins)
        rule = rule or sweeps.select
        sweeps.load_plugins()
        judge = StoreJudge(store, lambda: records, rule)
        layouts, messages = planned_layouts(
            sweeps.selecting(rule).in_store(store).planned.layouts, sweeps.plugins, records, judge
        )
    else:
        launched, damaged = store.read_launches()
        request = Request(
            arguments.optional_text("scale", scale),
            arguments.optional_count("seeds", seeds, MOST_SEEDS),
            set_options(arguments.options("overrides", overrides)),
            plugin_loading.load_all(arguments.listed(plugins)),
            store.folder,
            StoreJudge(store, lambda: records, rule),
        )
        named = [sweep if isinstance(sweep, Mapping) else _name(sweep) for sweep in arguments.listed(sweeps)]
        choose = partial(choose_layouts, request=request, launched=launched, stored_runs=records)
        layouts, messages = without_damaged(choose, named, damaged, store)
    plugin_loading.load_all(())  # each sweep was planned with its own, and its table needs none
    shown = {
        records[run].mlflow_id
        for layout in layouts
        for run in layout.run_ids() | layout.stand_in_ids(rule or layout.select or "last")
        if run in records
    }
    if isinstance(store, Store):
        database_check.check_scores(store, shown)
    return [Table.of(Results(layout, records, store), rule) for layout in layouts], messages


def load_plugins_of(layout: Layout, store: Store, sweeps: Plan | Sweeps | None, plugins: Plugins | None) -> None:
    """Those of a table from `stored_tables`, as far as they are at hand."""
    if isinstance(sweeps, Plan):
        sweeps.load_plugins()
        return
    launches = [each for each in store.read_launches()[0] if each.sweep == layout.sweep]
    request = Request(plugins=plugin_loading.load_all(arguments.listed(plugins)), store=store.folder)
    with suppress(InputError):  # what needs one says so
        load_plugins(request, sorted(launches, key=lambda each: each.variant != layout.variant))


def _name(sweep: object) -> str:
    if not isinstance(sweep, str | os.PathLike):
        raise InputError(f"a sweep is a name, a path or a dict, not {type(sweep).__name__}")
    return sweep if isinstance(sweep, str) else str(absolute(os.fspath(sweep)))


def _write(
    composed: list[SweepReport], records: dict[str, RunRecord], store: Store, out: Path, port: int
) -> dict[str, list[str]]:
    """Returns what each sweep's figure lacks."""
    from sdgbench.orchestrator.report.files import write_report  # matplotlib, which only the files need

    ui_address = store.address.public if store.address.is_server else f"http://{defaults.UI_HOST}:{port}"
    write_report(composed, records.values(), absolute(out), ui_address)
    return {each.table.layout.sweep: each.lacking for each in composed}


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
