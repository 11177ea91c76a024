"""The options of `run`, which `plan` takes too, so that one word turns a plan into its launch."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from sdgbench.orchestrator import defaults
from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.errors import choose
from sdgbench.orchestrator.files import absolute

if TYPE_CHECKING:
    from sdgbench.orchestrator.execution.resources import ResourceRequest
    from sdgbench.orchestrator.planning.plan import Plan
    from sdgbench.orchestrator.training.job import WorkerConfig


@dataclass(frozen=True)
class LaunchOptions:
    sweeps: options.Sweeps
    data: options.Data = None
    store: options.StoreFolder = options.DEFAULT_STORE
    scale: options.Scale = None
    seeds: options.Seeds = None
    overrides: options.Overrides = None
    only: options.Only = None
    select: options.Select = "last"
    plugin_files: options.Plugins = None
    rerun: options.Rerun = None
    cache: options.Cache = options.DEFAULT_CACHE
    cache_limit: options.CacheLimit = 2.0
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
    checkpoint_every: options.CheckpointEvery = 300

    def request(self) -> "ResourceRequest":
        from sdgbench.orchestrator.execution.resources import ResourceRequest

        return ResourceRequest(
            self.address,
            self.device,
            self.cpus_per_trial,
            self.gpus_per_trial,
            self.max_concurrent,
            self.autoscale,
            self.retries,
            self.stall_timeout,
        )

    def worker(self) -> "WorkerConfig":
        """Loads the plugins, so it comes before `plan`."""
        from sdgbench.orchestrator.data.cache import Cache
        from sdgbench.orchestrator.planning import plugins
        from sdgbench.orchestrator.training.job import WorkerConfig

        return WorkerConfig(
            self.data and absolute(self.data),
            Cache(absolute(self.cache), self.cache_limit * 2**30),
            plugins=plugins.load_all(self.plugin_files or ()),
            checkpoint_seconds=self.checkpoint_every,
            compile=choose("--compile choice", self.compile, ["auto", "on", "off"]),
        )

    def plan(self) -> "Plan":
        from sdgbench.orchestrator.planning.plan import make_plan

        return make_plan(
            self.sweeps, scale=self.scale, seeds=self.seeds, overrides=self.overrides or (), only=self.only or ()
        )


def with_launch_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads options from a signature. This one has the fields above in place of the command's first argument."""

    def spread(**given: Any) -> None:
        command(LaunchOptions(**{field.name: given.pop(field.name) for field in fields(LaunchOptions)}), **given)

    parameters = [
        *inspect.signature(LaunchOptions).parameters.values(),
        *list(inspect.signature(command).parameters.values())[1:],
    ]
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    spread.__name__, spread.__doc__ = command.__name__, command.__doc__
    return spread
