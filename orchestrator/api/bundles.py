"""`sdgbench.bundle`."""

from pathlib import Path

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument
from sdgbench.orchestrator.api.calls import isolated_call
from sdgbench.orchestrator.api.plans import Plan, Plugins, Sweeps
from sdgbench.orchestrator.api.stored_tables import stored_tables
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.sweep.python_values import Options
from sdgbench.orchestrator.registry import plugins as plugin_loading
from sdgbench.orchestrator.report.bundle.contents import contents_of
from sdgbench.orchestrator.report.bundle.folder import BundleFolder
from sdgbench.orchestrator.report.bundle.writing import BundleResult, write_bundle
from sdgbench.orchestrator.report.judge import StoreJudge
from sdgbench.orchestrator.support.console import say
from sdgbench.orchestrator.support.files import absolute
from sdgbench.orchestrator.tracking.files.spool import waiting_note
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from sdgbench.orchestrator.tracking.tracker import tracker_of


def bundle(
    sweeps: Plan | Sweeps,
    *,
    out: PathArgument,
    store: PathArgument | None = None,
    weights: bool = False,
    scale: str | None = None,
    seeds: int | None = None,
    overrides: Options | None = None,
    plugins: Plugins | None = None,
    tracking_uri: str | None = None,
) -> BundleResult:
    """Write the finished runs of some tables to the folder `out`, with their sweeps and plugins, for others to merge.

    The tables are those that `sdgbench.report` gives for the same arguments. `store` may also be a folder that `train`
    wrote, and `out` an earlier bundle. `weights` adds weights and predictions. The result lists the ids of its `runs`
    and of those that it is `lacking`. Raises `InputError`, before anything is written, for bad input.
    """
    with isolated_call():
        uri = arguments.optional_text("tracking_uri", arguments.or_variable("tracking_uri", tracking_uri))
        folder, weights = arguments.path("out", out), arguments.switch("weights", weights)
        return bundle_store(
            arguments.store_folder(store), uri, sweeps, folder, weights, scale, seeds, overrides, plugins
        )


def bundle_store(
    folder: Path,
    tracking_uri: str | None,
    sweeps: Plan | Sweeps,
    out: Path | None,
    weights: bool,
    scale: str | None,
    seeds: int | None,
    overrides: Options | None,
    plugins: Plugins | None,
) -> BundleResult:
    if out is None:
        raise InputError("give --out DIR, the folder for the bundle")
    if not sweeps:
        raise InputError("no sweep is given")
    store = TrainFolder(folder) if TrainFolder.is_at(folder) else Store.existing(folder, tracking_uri)
    if absolute(out).resolve() == store.folder:
        raise InputError(f"{out} is the store to read. Give --out another folder.")
    target, records = BundleFolder(absolute(out)), tracker_of(store).read_records()
    tables, messages = stored_tables(store, records, sweeps, scale, seeds, overrides, None, plugins)
    for table in tables:
        if table.layout.is_as_launched or table.layout.bundled_by:
            problem = f"{table.layout.sweep} is not bundled, since today's files and plugins are not known to give it."
            raise InputError("\n".join([problem, *messages]))
        if changed := table.results.other_images:
            raise InputError(f"the stored runs on {min(changed)} used other images than {table.layout.sweep} names")
    for message in messages + (waiting_note(store) if isinstance(store, Store) else []):
        say(message)
    given = plugin_loading.as_given(sweeps.plugins) if isinstance(sweeps, Plan) else arguments.listed(plugins)
    contents = [contents_of(table.layout, given, StoreJudge(store, lambda: records, None)) for table in tables]
    return write_bundle(contents, store, records, target, weights)
