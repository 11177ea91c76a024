"""Arguments from Python, with the environment variables and checks that the command line gives its options."""

import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeAlias

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.layout.table import Rule, rule_named
from sdgbench.orchestrator.support import defaults
from sdgbench.orchestrator.support.files import absolute

PathArgument: TypeAlias = str | os.PathLike[str]


def or_variable(name: str, value: Any) -> Any:
    """The value, or else that of the argument's environment variable, such as SDGBENCH_STORE."""
    return (os.environ.get(f"SDGBENCH_{name.upper()}") or None) if value is None else value


def path(name: str, value: object) -> Path | None:
    if value is None:
        return None
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} takes a path, not {value!r}")
    return Path(value)


def needed_path(name: str, value: object) -> Path:
    """Made absolute."""
    if (given := path(name, value)) is None:
        raise InputError(f"{name} takes a path, not None")
    return absolute(given)


def store_folder(value: object) -> Path:
    return path("store", or_variable("store", value)) or defaults.STORE


def text(name: str, value: object) -> str:
    """The error does not quote the value, which may hold a password."""
    if not isinstance(value, str):
        raise InputError(f"{name} takes text, not {type(value).__name__}")
    return value


def optional_text(name: str, value: object) -> str | None:
    return None if value is None else text(name, value)


def whole_number(name: str, value: object, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} takes a whole number {span}, not {value!r}")
    return int(value)


def optional_count(name: str, value: object, most: float = math.inf) -> int | None:
    return None if value is None else whole_number(name, value, 1, most)


def optional_number(name: str, value: Any, least: float | None = None) -> float | None:
    """An environment variable gives it as text."""
    if value is None:
        return None
    with suppress(ValueError):
        if isinstance(value, str | Real) and not isinstance(value, bool) and (least is None or float(value) >= least):
            return float(value)
    raise InputError(f"{name} takes a number{'' if least is None else f' of {least} or more'}, not {value!r}")


def switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} takes True or False, not {value!r}")
    return value


def listed(value: Any) -> list[Any]:
    """None, one thing or several."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) else [value]


def options(name: str, value: Any) -> Mapping[str, Any] | list[str]:
    """A dict, or `KEY=VALUE` texts as on the command line."""
    if isinstance(value, Mapping):
        return value
    texts = listed(value)
    if not all(isinstance(each, str) for each in texts):
        raise InputError(f"{name} takes a dict, or texts of the form KEY=VALUE, not {value!r}")
    return texts


def rule(name: str, value: object) -> Rule | None:
    return None if value is None else rule_named(text(name, value))
