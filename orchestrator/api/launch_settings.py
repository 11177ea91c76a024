"""Where and how a plan is trained: the options of `run` that change no run's id, checked."""

from dataclasses import dataclass
from typing import Any, Self

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument, or_variable
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import choose
from sdgbench.orchestrator.execution.resources import ResourceRequest
from sdgbench.orchestrator.report.model_selection import Rule
from sdgbench.orchestrator.support import defaults
from sdgbench.orchestrator.support.files import absolute
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles
from sdgbench.orchestrator.training.job import WorkerConfig


@dataclass(frozen=True)
class LaunchSettings:
    store: StoreFiles
    worker: WorkerConfig  # without the plugins, which are the plan's
    request: ResourceRequest
    rule: Rule | None
    rerun: list[str]

    @classmethod
    def checked(cls, into: StoreFiles | None = None, /, **given: Any) -> Self:
        """From the arguments of `sdgbench.run`, by their names. `into` takes the place of the store that they name."""

        def read(check: Any, name: str, *limits: float) -> Any:
            return check(name, or_variable(name, given[name]) if name in _WITH_VARIABLES else given[name], *limits)

        request = ResourceRequest(
            executor=read(arguments.text, "executor"),
            address=read(arguments.optional_text, "address"),
            device=read(arguments.text, "device"),
            cpus_per_trial=read(arguments.optional_count, "cpus_per_trial"),
            gpus_per_trial=read(arguments.optional_number, "gpus_per_trial"),
            max_concurrent=read(arguments.optional_count, "max_concurrent"),
            autoscale=read(arguments.switch, "autoscale"),
            retries=read(arguments.whole_number, "retries", 0, defaults.MOST_RETRIES),
            stall_seconds=read(arguments.whole_number, "stall_timeout", defaults.LEAST_STALL_SECONDS),
        )
        data = read(arguments.path, "data")
        worker = WorkerConfig(
            data and absolute(data),
            checked_cache(given["cache"], given["cache_limit"]),
            checkpoint_seconds=read(arguments.whole_number, "checkpoint_every", 0),
            compile=choose("--compile choice", read(arguments.text, "compile"), ["auto", "on", "off", "graphs"]),
        )
        return cls(
            into or Store(arguments.store_folder(given["store"]), read(arguments.optional_text, "tracking_uri")),
            worker,
            request,
            read(arguments.rule, "select"),
            [arguments.text("rerun", word) for word in arguments.listed(given["rerun"])],
        )


def checked_cache(cache: PathArgument | None, cache_limit: float | None = None) -> Cache:
    gibibytes = arguments.optional_number("cache_limit", or_variable("cache_limit", cache_limit), 0)
    folder = absolute(arguments.path("cache", or_variable("cache", cache)) or defaults.cache_folder())
    if gibibytes is None:
        return Cache(folder, defaults.CACHE_LIMIT_GIB * 2**30, disk_share=defaults.CACHE_DISK_SHARE)
    return Cache(folder, gibibytes * 2**30)


_WITH_VARIABLES = ("data", "tracking_uri")
