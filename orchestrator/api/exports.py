"""`sdgbench.export`."""

from collections.abc import Sequence
from pathlib import Path

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument
from sdgbench.orchestrator.api.calls import isolated_call
from sdgbench.orchestrator.api.plans import Plan, Plugins
from sdgbench.orchestrator.api.stored_tables import load_plugins_of, stored_tables
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.sweep.loading import SweepSource
from sdgbench.orchestrator.planning.sweep.names import is_path, shipped
from sdgbench.orchestrator.planning.sweep.python_values import Options, only_options
from sdgbench.orchestrator.registry.catalog import AVERAGES
from sdgbench.orchestrator.registry.plugins import load_all
from sdgbench.orchestrator.report.export import export_weights
from sdgbench.orchestrator.report.shown_runs import ShownRun, selected, shown_runs
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.wording import some_names
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.records import read_records


def export(
    run: Plan | SweepSource,
    out: PathArgument,
    *,
    store: PathArgument | None = None,
    only: Options | None = None,
    scale: str | None = None,
    overrides: Options | None = None,
    select: str | None = None,
    average: str | None = None,
    plugins: Plugins | None = None,
    tracking_uri: str | None = None,
    overwrite: bool = False,
) -> dict[str, str]:
    """Write a run's weights as a safetensors file. Returns what you must know to load them.

    `run` is an id, or a sweep as `sdgbench.report` takes it. `only={"row": "Mine", "seed": 0}` then names one of the
    runs behind its table, such as a search's winner. Raises `InputError` for bad input.
    """
    with isolated_call():
        uri = arguments.optional_text("tracking_uri", arguments.or_variable("tracking_uri", tracking_uri))
        opened, file = Store.existing(arguments.store_folder(store), uri), arguments.needed_path("out", out)
        if file.is_file() and not arguments.switch("overwrite", overwrite):
            raise InputError(f"{file} exists, and was left as it is. Choose another, or give overwrite=True.")
        return export_from(opened, run, file, only, scale, overrides, select, average, plugins)


def export_from(
    store: Store,
    run: Plan | SweepSource,
    out: Path,
    only: Options | None,
    scale: str | None,
    overrides: Options | None,
    select: str | None,
    average: str | None,
    plugins: Plugins | None,
) -> dict[str, str]:
    options, average = only_options(arguments.options("only", only)), arguments.optional_text("average", average)
    if isinstance(run, str) and not (options or scale or overrides or select or _names_sweep(store, run)):
        load_all(arguments.listed(plugins))
        return export_weights(store, run, out, average)
    tables, messages = stored_tables(store, read_records(store), run, scale, None, overrides, select, plugins)
    for message in messages:
        say(message)
    shown = _one_run(tables, options)
    key = next(iter(shown.steps), None)
    if key and key.is_of_stage:
        raise InputError(f"{shown.row} shows the model of a stage, and only the last step's weights are stored")
    load_plugins_of(tables[0].layout, store, run, plugins)
    stored = store.averaged_weights().get(shown.record.id, {})
    parts = [part for part in shown.readout.split("/") if part]
    # A readout is an average, an adapter, or the one and then the other.
    own = next((part for part in parts[:1] if part in stored or _is_average(part)), None)
    said = export_weights(store, shown.record.id, out, average or own)
    last = int(shown.record.tags["step"])
    if earlier := sorted(set(shown.steps.values()) - {last}):
        steps = some_names(list(map(str, earlier)))
        say(f"warning: These are the weights of the last step, {last}. The table shows the score of step {steps}.")
    if parts and parts[-1] != own:
        say(f"warning: {shown.row} adapts at test time, and the exported model does not. So its scores differ.")
    return said


def _names_sweep(store: Store, typed: str) -> bool:
    name = typed.partition("@")[0]
    return is_path(typed) or name in shipped() or any(each.sweep == name for each in store.read_launches()[0])


def _is_average(key: str) -> bool:
    return key.rpartition("-")[0] in AVERAGES.classes


def _one_run(tables: Sequence[Table], only: Sequence[str]) -> ShownRun:
    if len(tables) != 1:
        raise InputError(f"export takes one table, and this names {len(tables)}")
    layout = tables[0].layout
    if not shown_runs(tables[0]):
        raise InputError(f"{layout.sweep} has no results at {layout.scale} scale, so there is nothing to export")
    if not (runs := [run for _, run in selected(tables, only)]):
        raise InputError(f"no run with results matches all of --only {' and '.join(only)}")
    if len(runs) > 1:
        values = {
            "row": [run.row for run in runs],
            "source": [run.record.spec.source for run in runs],
            "seed": [str(run.seed) for run in runs],
            "benchmark": [run.record.spec.benchmark.name for run in runs],
        }
        lacking = [
            f"{key} ({some_names(list(dict.fromkeys(own)))})" for key, own in values.items() if len(set(own)) > 1
        ]
        advice = f"Add --only for the {' and the '.join(lacking)}." if lacking else "Name one by its id."
        raise InputError(f"{len(runs):,} runs of {layout.sweep} match, and export takes one. {advice}")
    return runs[0]
