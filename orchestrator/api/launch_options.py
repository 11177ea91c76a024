"""Where and how a plan is trained: the options of `run` that `sdgbench.plan` does not take, and `select`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from sdgbench.orchestrator.api import arguments
from sdgbench.orchestrator.api.arguments import PathArgument, or_variable
from sdgbench.orchestrator.api.callbacks import Callback, checked_callbacks
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import choose
from sdgbench.orchestrator.execution.resources import ResourceRequest
from sdgbench.orchestrator.layout.table import Rule
from sdgbench.orchestrator.support import defaults
from sdgbench.orchestrator.support.files import absolute
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.training.job import WorkerConfig


def _or_variable(check: Callable[..., object]) -> Callable[..., object]:
    return lambda name, value, *limits: check(name, or_variable(name, value), *limits)


def _texts(name: str, value: object) -> list[str]:
    return [arguments.text(name, each) for each in arguments.listed(value)]


def _choice(name: str, value: object, *choices: str) -> str:
    return choose(f"--{name} choice", arguments.text(name, value), choices)


@dataclass(frozen=True)
class LaunchOptions:
    """Each field has its type, its check, and that check's limits. The command and `sdgbench.run` both come here."""

    data: Annotated[Path | None, _or_variable(arguments.path)]
    store: Annotated[Path | None, _or_variable(arguments.path)]
    tracking_uri: Annotated[str | None, _or_variable(arguments.optional_text)]
    cache: Annotated[Path | None, _or_variable(arguments.path)]
    cache_limit: Annotated[float | None, _or_variable(arguments.optional_number), 0]
    select: Annotated[Rule | None, arguments.rule]
    rerun: Annotated[list[str], _texts]
    callbacks: Annotated[list[Callback | Path], checked_callbacks]
    executor: Annotated[str, arguments.text]
    address: Annotated[str | None, arguments.optional_text]
    autoscale: Annotated[bool, arguments.switch]
    device: Annotated[str, arguments.text]
    compile: Annotated[str, _choice, "auto", "on", "off", "graphs"]
    cpus_per_trial: Annotated[int | None, arguments.optional_count]
    gpus_per_trial: Annotated[float | None, arguments.optional_number]
    max_concurrent: Annotated[int | None, arguments.optional_count]
    retries: Annotated[int, arguments.whole_number, 0, defaults.MOST_RETRIES]
    stall_timeout: Annotated[int, arguments.whole_number, defaults.LEAST_STALL_SECONDS]
    checkpoint_every: Annotated[int, arguments.whole_number, 0]

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        """Takes its own fields from `given`, which may hold more."""
        values = {}
        for each in fields(cls):
            _, check, *limits = get_args(each.type)
            values[each.name] = check(each.name, given[each.name], *limits)
        return cls(**values)

    def __post_init__(self) -> None:
        _ = self.request  # refuses options that contradict each other, before anything is planned

    @cached_property
    def request(self) -> ResourceRequest:
        same = {each.name: getattr(self, each.name) for each in fields(ResourceRequest) if hasattr(self, each.name)}
        return ResourceRequest(**same, stall_seconds=self.stall_timeout)

    @property
    def worker(self) -> WorkerConfig:
        """Without the plugins, which are the plan's."""
        data, cache = self.data and absolute(self.data), checked_cache(self.cache, self.cache_limit)
        return WorkerConfig(data, cache, checkpoint_seconds=self.checkpoint_every, compile=self.compile)

    def open_store(self) -> Store:
        return Store(self.store or defaults.STORE, self.tracking_uri)


def checked_cache(cache: PathArgument | None, cache_limit: float | None = None) -> Cache:
    gibibytes = arguments.optional_number("cache_limit", or_variable("cache_limit", cache_limit), 0)
    folder = absolute(arguments.path("cache", or_variable("cache", cache)) or defaults.cache_folder())
    if gibibytes is None:
        return Cache(folder, defaults.CACHE_LIMIT_GIB * 2**30, disk_share=defaults.CACHE_DISK_SHARE)
    return Cache(folder, gibibytes * 2**30)
