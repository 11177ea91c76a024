"""The options of `run`, which `plan` takes too, so that one word turns a plan into its launch."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.support import defaults
from sdgbench.orchestrator.support.console import say

if TYPE_CHECKING:
    from sdgbench.orchestrator.api.launch_options import LaunchOptions
    from sdgbench.orchestrator.api.plans import Plan, Purpose


@dataclass(frozen=True)
class GivenOptions:
    """As they were typed."""

    sweeps: options.Sweeps
    data: options.Data = None
    store: options.StoreFolder = options.DEFAULT_STORE
    executor: options.Executor = "ray"
    scale: options.Scale = None
    seeds: options.Seeds = None
    overrides: options.Overrides = None
    only: options.Only = None
    select: options.Select = None
    plugins: options.Plugins = None
    callbacks: options.Callbacks = None
    rerun: options.Rerun = None
    cache: options.Cache = options.DEFAULT_CACHE
    cache_limit: options.CacheLimit = None
    device: options.Device = "auto"
    compile: options.Compile = "auto"
    cpus_per_trial: options.CpusPerTrial = None
    gpus_per_trial: options.GpusPerTrial = None
    max_concurrent: options.MaxConcurrent = None
    address: options.Address = None
    autoscale: options.Autoscale = False
    tracking_uri: options.TrackingUri = None
    retries: options.Retries = defaults.RETRIES
    stall_timeout: options.StallTimeout = defaults.STALL_SECONDS
    checkpoint_every: options.CheckpointEvery = defaults.CHECKPOINT_SECONDS

    def checked(self, purpose: "Purpose" = "any") -> tuple["Plan", "LaunchOptions"]:
        from sdgbench.orchestrator.api.launch_options import LaunchOptions
        from sdgbench.orchestrator.api.plans import plan_sweeps

        checked = LaunchOptions.checked(vars(self))
        if purpose == "signed" and (self.plugins or self.callbacks):
            purpose = "any"
        plan = plan_sweeps(
            self.sweeps, self.scale, self.seeds, self.only, self.overrides, self.plugins, self.select, purpose
        )
        for warning in plan.warnings:
            say(f"warning: {warning}")
        return plan, checked


def with_launch_options(command: Callable[..., None], without: Collection[str] = ()) -> Callable[..., None]:
    """Typer reads options from a signature. This one has the fields above in place of the command's first argument."""

    def spread(**given: Any) -> None:
        command(GivenOptions(**{each.name: given.pop(each.name) for each in shared}), **given)

    shared = [each for each in inspect.signature(GivenOptions).parameters.values() if each.name not in without]
    parameters = [
        *shared,
        *list(inspect.signature(command).parameters.values())[1:],
    ]
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    spread.__name__, spread.__doc__ = command.__name__, command.__doc__
    return spread
