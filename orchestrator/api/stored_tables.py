"""The tables that a store shows, and their files. Torch is imported only if a sweep has to be planned again."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.results import Report
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.sweep.python_values import Options, set_options
from sdgbench.orchestrator.report.damage import without_damaged
from sdgbench.orchestrator.report.judge import StoreJudge
from sdgbench.orchestrator.report.model_selection import Results
from sdgbench.orchestrator.report.replanning import Request, load_plugins
from sdgbench.orchestrator.report.sweep_report import SweepReport, compose
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.variants import choose_layouts, planned_layouts
from sdgbench.orchestrator.support import defaults
from sdgbench.orchestrator.support.files import absolute
from sdgbench.orchestrator.tracking.files.spool import waiting_note
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.mlflow import database_check
from sdgbench.orchestrator.tracking.records import RunRecord, read_records

if TYPE_CHECKING:
    from sdgbench.orchestrator.api.plans import Plan, Plugins, Sweeps
    from sdgbench.orchestrator.registry.plugins import Plugin


def report_store(
    store: Store,
    sweeps: "Plan | Sweeps | None",
    out: Path | None,
    scale: str | None,
    seeds: int | None,
    overrides: Options | None,
    select: str | None,
    plugins: "Plugins | None",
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
    sweeps: "Plan | Sweeps | None",
    scale: str | None,
    seeds: int | None,
    overrides: Options | None,
    select: str | None,
    plugins: "Plugins | None",
) -> tuple[list[Table], list[str]]:
    """Those that a report shows, and its messages about which they are."""
    rule = arguments.rule("select", select)
    if _is_plan(sweeps):
        from sdgbench.orchestrator.api.plans import refuse_further_options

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
            arguments.optional_count("seeds", seeds, defaults.MOST_SEEDS),
            set_options(arguments.options("overrides", overrides)),
            _loaded(plugins),
            store.folder,
            StoreJudge(store, lambda: records, rule),
        )
        named = [sweep if isinstance(sweep, Mapping) else _name(sweep) for sweep in arguments.listed(sweeps)]
        choose = partial(choose_layouts, request=request, launched=launched, stored_runs=records)
        layouts, messages = without_damaged(choose, named, damaged, store)
    _loaded(None)  # each sweep was planned with its own, and its table needs none
    shown = {
        records[run].mlflow_id
        for layout in layouts
        for run in layout.run_ids() | layout.stand_in_ids(rule or layout.select or "last")
        if run in records
    }
    if isinstance(store, Store):
        database_check.check_scores(store, shown)
    return [Table.of(Results(layout, records, store), rule) for layout in layouts], messages


def load_plugins_of(layout: Layout, store: Store, sweeps: "Plan | Sweeps | None", plugins: "Plugins | None") -> None:
    """Those of a table from `stored_tables`, as far as they are at hand."""
    if _is_plan(sweeps):
        sweeps.load_plugins()
        return
    launches = [each for each in store.read_launches()[0] if each.sweep == layout.sweep]
    request = Request(plugins=_loaded(plugins), store=store.folder)
    with suppress(InputError):  # what needs one says so
        load_plugins(request, sorted(launches, key=lambda each: each.variant != layout.variant))


def _is_plan(sweeps: object) -> TypeGuard["Plan"]:
    plans = sys.modules.get("sdgbench.orchestrator.api.plans")
    return plans is not None and isinstance(sweeps, plans.Plan)


def _loaded(plugins: "Plugins | None") -> tuple["Plugin", ...]:
    """These and no others. Before torch is imported, there are none to unload."""
    if not (listed := arguments.listed(plugins)) and "torch" not in sys.modules:
        return ()
    from sdgbench.orchestrator.registry.plugins import load_all

    return load_all(listed)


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
