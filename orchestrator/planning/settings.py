"""A part's settings are the keyword-only arguments of its constructor. This reads them, and parses values for them."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from sdgbench.orchestrator.errors import InputError, choose

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Setting:
    name: str
    argument: str  # differs from the name for Python's keywords: `lambda_`
    annotation: Any
    default: Any

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.annotation, config=ConfigDict(allow_inf_nan=False))

    @cached_property
    def _parsed(self) -> dict[str, Any]:
        """Each point of a grid asks for mostly the same values."""
        return {}

    def json_schema(self) -> dict[str, Any]:
        return self._adapter.json_schema()

    def parse(self, typed: object) -> Any:
        """The one JSON value for all the ways of typing it: `5` and `5.0`, `P4-Equal` and `p4-equal`."""
        if (key := repr(typed)) not in self._parsed:
            self._parsed[key] = self._parse(typed)
        value = self._parsed[key]
        return value.copy() if isinstance(value, list | dict) else value

    def _parse(self, typed: object) -> Any:
        try:
            value = self._adapter.validate_python(self._spelled(typed, self.annotation))
        except ValidationError as error:
            hint = " Several values go in a list under `grid`." if isinstance(typed, list) else ""
            raise InputError(f"{self.name} cannot be {typed!r}. {error.errors()[0]['msg']}.{hint}") from None
        if isinstance(value, float):
            return value + 0.0  # -0.0 would hash differently
        return self._adapter.dump_python(value, mode="json")

    def _spelled(self, typed: object, annotation: Any) -> object:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            return self._spelled(typed, arguments[0])
        if origin is tuple:
            return [self._spelled(item, arguments[0]) for item in as_list(typed)]
        if origin is Literal and isinstance(typed, str):
            return choose(self.name, typed, arguments)
        if NoneType in arguments and isinstance(typed, str) and typed.lower() in ("none", "null", "~"):
            return None
        return typed


def declared(part: type[Any]) -> dict[str, Setting]:
    return _keyword_arguments(part.__init__)


@cache
def _keyword_arguments(constructor: Callable[..., None]) -> dict[str, Setting]:
    arguments = inspect.signature(constructor, eval_str=True).parameters.values()
    return {
        argument.name.rstrip("_"): Setting(
            argument.name.rstrip("_"), argument.name, argument.annotation, argument.default
        )
        for argument in arguments
        if argument.kind is argument.KEYWORD_ONLY
    }


def as_list(typed: object) -> list[Any]:
    """A list-valued setting, which may be typed as `[a, b]`, `a+b`, `a,b` or `a`."""
    if isinstance(typed, str):
        return [item.strip() for item in re.split("[+,]", typed)]
    return list(typed) if isinstance(typed, list | tuple) else [typed]
