"""Sweeps and options that are given as Python values, as the text that a file or the command line would hold."""

import json
import os
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.sweep import yaml_reader
from sdgbench.orchestrator.planning.sweep.yaml_reader import Entry, Value
from sdgbench.orchestrator.spec import as_text

Options: TypeAlias = Sequence[str] | Mapping[str, Any]  # `["lr=0.01"]` or `{"lr": 0.01}`


def read(value: object, origin: str) -> Value:
    """What `yaml_reader` makes of the equal YAML. Errors name `origin['key']` in place of a line."""
    return _Reader(origin).read(value, origin, 0)


def set_options(overrides: Options) -> list[str]:
    if not isinstance(overrides, Mapping):
        return _typed(overrides)
    return [
        f"{key}={entry.value if isinstance(entry.value, str) else flow_style(entry.value)}"
        for key, entry in yaml_reader.mapping(read(overrides, "overrides"), "overrides").items()
    ]


def only_options(only: Options) -> list[str]:
    """An option for each value, since a row's name may hold a comma."""
    if not isinstance(only, Mapping):
        return _typed(only)
    options = []
    for key, entry in yaml_reader.mapping(read(only, "only"), "only").items():
        values = entry.value if isinstance(entry.value, list) else [entry.value]
        if not values or any(isinstance(value, dict) for value in values):
            raise InputError(f"{entry.where} takes a value or a list of values, not {entry.value!r}")
        options += [f"{key}={as_text(value)}" for value in values]
    return options


def _typed(options: Sequence[str]) -> list[str]:
    return [options] if isinstance(options, str) else list(options)


def flow_style(value: Value) -> str:
    return json.dumps(value, default=lambda entry: entry.value, ensure_ascii=False)


class _Reader:
    def __init__(self, origin: str) -> None:
        self._limits = yaml_reader.Limits(origin)

    def read(self, value: object, where: str, depth: int) -> Value:
        self._limits.count(depth)
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, list | tuple | range):
            return [self.read(item, where, depth + 1) for item in value]
        if not isinstance(value, Mapping):
            return _scalar(value, where)
        entries: dict[str, Entry] = {}
        for typed, item in value.items():
            key = yaml_reader.text(self.read(typed, where, depth + 1), f"{where}: a key")
            inner = f"{where}[{key!r}]"
            if key in entries:
                raise InputError(f"{inner}: {key!r} is repeated")
            entries[key] = Entry(self.read(item, inner, depth + 1), inner)
        return entries


def _scalar(value: object, where: str) -> str:
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, type) and isinstance(name := vars(value).get("name"), str):
        return name  # of a part
    if isinstance(value, str | Real):
        return str(value).strip()
    raise InputError(f"{where}: a value is text, a number, a path, a list, a dict or None, not {type(value).__name__}")
