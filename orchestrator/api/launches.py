"""`sdgbench.run`."""

import inspect
import math
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path

from sdgbench.orchestrator.api.arguments import PathArgument
from sdgbench.orchestrator.api.callbacks import Callback, Callbacks
from sdgbench.orchestrator.api.calls import isolated_call
from sdgbench.orchestrator.api.launch_options import LaunchOptions
from sdgbench.orchestrator.api.plans import Plan, Plugins, Sweeps, plan_sweeps, refuse_further_options, warn_of
from sdgbench.orchestrator.api.results import RunResult, UnfinishedRun
from sdgbench.orchestrator.errors import InputError, choose
from sdgbench.orchestrator.launch.driver import Outcome, launch
from sdgbench.orchestrator.launch.pending import chosen_for_rerun, planned_state
from sdgbench.orchestrator.planning.sweep.python_values import Options
from sdgbench.orchestrator.report.model_selection import Results
from sdgbench.orchestrator.report.retrained import side_by_side
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.support import defaults
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.tracking.files.train_folder import TrainFolder
from sdgbench.orchestrator.tracking.mlflow import database_check
from sdgbench.orchestrator.tracking.run_choice import runs_in_place_of
from sdgbench.orchestrator.tracking.tracker import tracker_of


def run(
    sweeps: Plan | Sweeps,
    *,
    scale: str | None = None,
    seeds: int | None = None,
    only: Options | None = None,
    overrides: Options | None = None,
    plugins: Plugins | None = None,
    data: PathArgument | None = None,
    store: PathArgument | None = None,
    executor: str = "ray",
    select: str | None = None,
    rerun: str | Sequence[str] | None = None,
    callbacks: Callback | PathArgument | Sequence[Callback | PathArgument] | None = None,
    cache: PathArgument | None = None,
    cache_limit: float | None = None,
    device: str = "auto",
    compile: str = "auto",
    cpus_per_trial: int | None = None,
    gpus_per_trial: float | None = None,
    max_concurrent: int | None = None,
    address: str | None = None,
    autoscale: bool = False,
    tracking_uri: str | None = None,
    retries: int = defaults.RETRIES,
    stall_timeout: int = defaults.STALL_SECONDS,
    checkpoint_every: int = defaults.CHECKPOINT_SECONDS,
) -> RunResult:
    """Train and evaluate what the store lacks, and return the tables.

    Takes a plan, or the arguments of `sdgbench.plan`. The others are the options of the command `run`. Where `data`,
    `store`, `cache`, `cache_limit` or `tracking_uri` is None, a variable such as SDGBENCH_DATA is read, and then the
    command's default holds. With `executor="local"` runs train in this process, where `breakpoint()` works.

    One run's failure does not stop the others: it gives a `RuntimeWarning`, and is in the result's `unfinished`.
    Raises `InputError` for bad input, and `HaltError` if the launch cannot go on, as on a full disk. After those or
    a `KeyboardInterrupt`, the same call goes on from where this one stopped.
    """
    given = dict(locals())
    with isolated_call():
        options = LaunchOptions.checked(given)
        opened = options.open_store()
        if "ray" in sys.modules and not options.request.is_local:
            from sdgbench.orchestrator.execution.ray.connection import refuse_the_hosts_ray

            refuse_the_hosts_ray()
        if isinstance(sweeps, Plan):
            refuse_further_options(scale=scale, seeds=seeds, only=only, overrides=overrides, plugins=plugins)
            plan = sweeps.selecting(options.select)
        else:
            plan = plan_sweeps(sweeps, scale, seeds, only, overrides, plugins, select)
            warn_of(plan)
        result, was_stopped = launch_plan(plan, options, opened)
    if was_stopped:
        raise KeyboardInterrupt("the same call goes on from here")
    for message in result.messages:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    if result.unfinished:
        counted = f"{len(result.unfinished)} of {plural(result.run_count, 'run')} did not finish"
        message = f"{counted}, and the same call tries them again. The first is {result.unfinished[0]}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return result


def checked_options(given: Mapping[str, object]) -> LaunchOptions:
    """Some of `run`'s, with its defaults for the rest."""
    parameters = inspect.signature(run).parameters
    usual = {each.name: parameters[each.name].default for each in fields(LaunchOptions)}
    return LaunchOptions.checked(usual | {choose("option", name, usual): value for name, value in given.items()})


def train_into(folder: Path, plan: Plan, options: LaunchOptions, deadline: float) -> tuple[RunResult, bool]:
    """As `launch_plan`, into plain files, and only until `time.monotonic()` reaches the deadline."""
    return launch_plan(plan, options, TrainFolder(folder), deadline)


def launch_plan(
    plan: Plan, options: LaunchOptions, store: StoreFiles, deadline: float = math.inf
) -> tuple[RunResult, bool]:
    """Also returns whether the launch was stopped before its end."""
    plan.load_plugins()
    worker = replace(options.worker, plugins=plan.plugins, deadline=deadline)
    planned = plan.in_store(store).planned
    if not planned.runs:
        raise InputError("\n".join(planned.awaited))
    old = chosen_for_rerun(options.rerun, planned, tracker_of(store).read_records()) if options.rerun else {}
    with closing(Callbacks(options.callbacks)) as callbacks:
        outcome = launch(planned, store, worker, options.request, options.rerun, callbacks.hear)
        # The launch may have ended a search that other rows or a figure waited for.
        if not outcome.was_stopped and (decided := plan.in_store(store).planned).layouts != planned.layouts:
            cancelled = set(outcome.cancelled)
            if awaited := cancelled & planned.placeholders.keys():
                cancelled |= runs_in_place_of(awaited, planned.layouts, decided.layouts)
            planned = decided
            outcome = launch(planned, store, worker, options.request, (), callbacks.hear, cancelled)
    unfinished = [_described(job.run, outcome) for job in outcome.unfinished]
    if isinstance(store, Store):
        shown = {run for layout in outcome.layouts for run in layout.run_ids() if run in outcome.records}
        database_check.check_scores(store, [outcome.records[run].mlflow_id for run in shown])
    tables = [Table.of(Results(layout, outcome.records, store), plan.select) for layout in outcome.layouts]
    pairs = [(record, outcome.records.get(run_id, record)) for run_id, record in old.items()]
    retrained = side_by_side([(then, now) for then, now in pairs if now.started != then.started], tables)
    return RunResult(tables, planned.awaited, unfinished, len(planned.runs), retrained), outcome.was_stopped


def _described(run: PlannedRun, outcome: Outcome) -> UnfinishedRun:
    if run.spec.id in outcome.cancelled:
        return UnfinishedRun(run.spec.id, run.name, "cancelled", None)
    record = outcome.records.get(run.spec.id)
    state = planned_state(run.spec, outcome.records)
    return UnfinishedRun(run.spec.id, run.name, state, record.error if record else None)
