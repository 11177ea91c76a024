"""`sdgbench.accept`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument, or_variable
from sdgbench.orchestrator.api.calls import isolated_call
from sdgbench.orchestrator.api.launch_options import checked_cache
from sdgbench.orchestrator.api.plans import Plugins, Sweeps, plan_sweeps
from sdgbench.orchestrator.api.versions import store_or_train_folder
from sdgbench.orchestrator.errors import choose
from sdgbench.orchestrator.launch import acceptance
from sdgbench.orchestrator.launch.acceptance import AcceptResult
from sdgbench.orchestrator.planning.plan import RunPlan
from sdgbench.orchestrator.planning.sweep.python_values import Options
from sdgbench.orchestrator.registry.plugins import load_all
from sdgbench.orchestrator.support.files import absolute
from sdgbench.orchestrator.training.job import WorkerConfig


def accept(
    sweeps: Sweeps,
    *,
    plugins: Plugins,
    scale: str | None = None,
    seeds: int | None = None,
    only: Options | None = None,
    overrides: Options | None = None,
    select: str | None = None,
    against: str | None = None,
    before: Plugins | None = None,
    data: PathArgument | None = None,
    store: PathArgument | None = None,
    tracking_uri: str | None = None,
    cache: PathArgument | None = None,
    cache_limit: float | None = None,
    device: str = "auto",
) -> AcceptResult:
    """After an edit of `plugins`, keep their stored runs if training some of them again shows that nothing changed.

    Takes the arguments of `sdgbench.run` that the runs were launched with. `against` names the version whose runs are
    to be kept, which is otherwise the one that was launched last. `before` gives that version's files or classes, which
    are needed for runs of a GPU unless git has the files. The result has `is_accepted`, the ids that are `kept`, and
    what was `compared`. Raises `InputError` for bad input.
    """
    with isolated_call():
        opened = store_or_train_folder(store, tracking_uri)
        folder: Path | None = arguments.path("data", or_variable("data", data))
        device = choose("device", arguments.text("device", device), ["auto", "cpu", "cuda"])
        listed, loaded = arguments.listed(sweeps), load_all(arguments.listed(plugins))

        def plan_with(code: Sequence[Any]) -> RunPlan:
            return plan_sweeps(listed, scale, seeds, only, overrides, code, select).in_store(opened).planned

        worker = WorkerConfig(
            folder and absolute(folder), checked_cache(cache, cache_limit), plugins=loaded, compile="off"
        )
        version = arguments.optional_text("against", against)
        return acceptance.accept(plan_with, opened, worker, device, version, arguments.listed(before))
