"""A `search` block as it is stated."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from sdgbench.orchestrator.errors import InputError, choose, located
from sdgbench.orchestrator.methods.common.distributions import Around, Choice, Distribution, LogUniform, Uniform
from sdgbench.orchestrator.planning.sweep import yaml_reader
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, assign, choose_key, keys
from sdgbench.orchestrator.planning.sweep.yaml_reader import Entry, Value
from sdgbench.orchestrator.registry.settings import REQUIRED, Setting

MOST_DRAWS = 1000
SETTINGS = {
    name: Setting(name, name, annotation, REQUIRED)
    for name, annotation in [
        ("draws", Annotated[int, Field(ge=1, le=MOST_DRAWS)]),
        ("seed", Annotated[int, Field(ge=0, lt=2**63)]),
        ("early_stopping", bool),
    ]
}
KINDS = ("log-uniform", "uniform", "factor", "choice")
_OFF = ("false", "no", "off", "none")
_NUMBER = Setting("a bound", "", float, REQUIRED)
# Candidates are compared by scores of one kind, on the same images.
_SHARED = {("scoring", name) for name in ("eval_images", "evaluations", "every", "metric")}


@dataclass(frozen=True)
class Drawn:
    """One setting of a search space."""

    key: str
    distribution: Distribution
    where: str
    folder: Path = Path()

    def assigned(self, value: object) -> list[Assignment]:
        return assign(self.key, value, self.where, self.folder)


@dataclass(frozen=True)
class Search:
    """None stands for what is not stated, so that a row's block can add to the sweep's."""

    where: str
    is_off: bool = False
    draws: int | None = None
    seed: int | None = None
    early_stopping: bool | None = None
    space: tuple[Drawn, ...] | None = None  # takes the place of the default one
    further: tuple[Drawn, ...] = ()  # a row's, which adds to the other

    def within(self, sweeps: "Search | None") -> "Search":
        """A row's block, with what it leaves to the sweep's."""
        outer = sweeps if sweeps and not sweeps.is_off else Search(self.where)
        stated = {name: value for name in SETTINGS if (value := getattr(self, name)) is not None}
        return replace(outer, where=self.where, is_off=self.is_off, further=self.space or (), **stated)

    def with_settings(self, stated: Mapping[str, Any]) -> "Search":
        return replace(self, **stated)


def read(block: Entry, folder: Path) -> Search:
    if isinstance(block.value, str) and block.value.lower() in _OFF:
        return Search(block.where, is_off=True)
    if not isinstance(block.value, dict) or not block.value:
        raise InputError(f"{block.where}: write `search: {{draws: 20}}`, or `search: false` for no search")
    entries, values = yaml_reader.with_keys(block, "search", [*SETTINGS, "space"]), {}
    space = entries.pop("space", None)
    for name, entry in entries.items():
        with located(entry.where):
            values[name] = SETTINGS[name].parse(entry.value)
    return Search(block.where, space=None if space is None else _space(space, folder), **values)


def refuse_shared(key: str) -> None:
    """What all candidates of a cell must have in common."""
    owners = keys()[key]
    is_shared = [owner.role == "benchmark" or (owner.role, owner.setting.name) in _SHARED for owner in owners]
    if key in ("benchmark", "source", "seed") or (owners and all(is_shared)):
        raise InputError(f"the candidates of a row share {key}, since their scores are compared")


def _space(block: Entry, folder: Path) -> tuple[Drawn, ...]:
    found: dict[str, Drawn] = {}
    for typed, entry in yaml_reader.mapping(block.value, f"{block.where}: space").items():
        with located(entry.where):
            if (key := choose_key(typed)) in found:
                raise InputError(f"{key!r} is repeated")
            refuse_shared(key)
            if not keys()[key]:
                raise InputError(f"a search draws settings. To choose the {key}, list it in the row's `grid`.")
            found[key] = drawn = Drawn(key, _distribution(entry.value), entry.where, folder)
        for value in _extremes(drawn.distribution):
            drawn.assigned(value)
    if not found:
        raise InputError(f"{block.where}: `space` is empty")
    return tuple(found.values())


def _distribution(typed: Value) -> Distribution:
    if isinstance(typed, list) and typed:
        return Choice(tuple(typed))
    if not isinstance(typed, dict) or len(typed) != 1:
        raise InputError("give a list of values, {log-uniform: [LOW, HIGH]}, {uniform: [LOW, HIGH]} or {factor: 10}")
    ((name, entry),) = typed.items()
    kind, value = choose("distribution", name, KINDS), entry.value
    if kind == "choice":
        return _distribution(value if isinstance(value, list) else [value])
    if kind == "factor":
        if (factor := _NUMBER.parse(value)) <= 1:
            raise InputError(f"factor must be above 1, not {factor:g}")
        return Around(factor)
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"{kind} takes the least and the largest value, as in {{{kind}: [0.001, 0.1]}}")
    low, high = map(_NUMBER.parse, value)
    if not low < high or not math.isfinite(high - low):
        raise InputError(f"{kind} takes the least value first, and {low:g} is not below {high:g}")
    if kind == "log-uniform" and low <= 0:
        raise InputError(f"log-uniform takes values above 0, not {low:g}")
    return LogUniform(low, high) if kind == "log-uniform" else Uniform(low, high)


def _extremes(distribution: Distribution) -> tuple[object, ...]:
    """Those that the setting must accept, so that no later draw is refused."""
    if isinstance(distribution, Uniform | LogUniform):
        return distribution.low, distribution.high
    return distribution.values if isinstance(distribution, Choice) else ()
