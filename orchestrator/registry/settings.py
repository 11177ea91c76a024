"""A part's settings are the keyword-only arguments of its constructor. This reads them, and parses values for them."""

import inspect
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.errors import InputError, choose
from sdgbench.orchestrator.history import ADDED_SETTINGS
from sdgbench.orchestrator.registry.class_caches import class_cache

REQUIRED = inspect.Parameter.empty
_LARGEST = 2**63 - 1

# What planning does with a value besides checking it. The types `Length`, `Position` and `Weights` carry their kind.
Kind = Literal["plain", "path", "length", "position", "weights"]


@dataclass(frozen=True)
class Setting:
    name: str
    argument: str  # differs from the name for Python's keywords: `lambda_`
    annotation: Any
    default: Any
    is_shipped: bool = True  # or else a user's constructor declares it
    kind: Kind = "plain"

    @property
    def has_default(self) -> bool:
        """One that says something: not None or an empty text."""
        return self.default not in (REQUIRED, None, "")

    @cached_property
    def is_text(self) -> bool:
        return _alternatives(self.annotation) - {NoneType} <= {str, Path, Any}

    @cached_property
    def is_whole_number(self) -> bool:
        return _alternatives(self.annotation) - {NoneType} == {int}

    @cached_property
    def holds_paths(self) -> bool:
        return _holds_paths(self.annotation)

    def as_argument(self, value: Any) -> Any:
        """What the constructor gets for a parsed value, in which a path is text."""
        return self._adapter.validate_python(value) if self.holds_paths else value

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.annotation, config=ConfigDict(allow_inf_nan=False))

    @cached_property
    def _parsed(self) -> dict[str, Any]:
        """Each point of a grid asks for mostly the same values."""
        return {}

    @cached_property
    def parsed_default(self) -> Any:
        return self.parse(self.default)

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
        numbers = value if isinstance(value, tuple) else [value]
        if self.is_shipped and any(isinstance(number, int) and abs(number) > _LARGEST for number in numbers):
            raise InputError(f"{self.name} is too large. A whole number may be {_LARGEST:,} at most.")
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


@class_cache
def declared(part: type[Any]) -> dict[str, Setting]:
    shipped = is_shipped(definer(part, "__init__"))
    settings = [
        Setting(name.rstrip("_"), name, argument.annotation, argument.default, shipped)
        for name, argument in inspect.signature(part.__init__, eval_str=True).parameters.items()
        if argument.kind is argument.KEYWORD_ONLY
    ]
    return {setting.name: replace(setting, kind=_kind(setting, part)) for setting in settings}


def weights_setting(backbone: type[Backbone]) -> Setting | None:
    """The one that names its pretrained weights."""
    return next((setting for setting in declared(backbone).values() if setting.kind == "weights"), None)


@class_cache
def added_settings(part: type) -> dict[str, Any]:
    """Each setting that the part or its bases gained, with the value that older runs had.

    A user's constructor has none, since its arguments may mean something else.
    """
    settings, found = declared(part), {}
    for cls in reversed(part.__mro__):
        for name, value in ADDED_SETTINGS.get(f"{cls.__module__}.{cls.__qualname__}", {}).items():
            if name in settings and settings[name].is_shipped:
                found[name] = settings[name].parse(value)
    return found


def is_shipped(cls: type[Any]) -> bool:
    return cls.__module__.startswith("sdgbench.")


def shipped_base(part: type[Any]) -> type[Any] | None:
    """The part itself, or the nearest shipped part that it builds on."""
    return next((cls for cls in part.__mro__ if is_shipped(cls) and "name" in vars(cls)), None)


def definer(part: type[Any], attribute: str) -> type[Any]:
    return next(cls for cls in part.__mro__ if attribute in vars(cls))


def _kind(setting: Setting, part: type[Any]) -> Kind:
    marks = getattr(setting.annotation, "__metadata__", ())
    if issubclass(part, Backbone) and "weights" in marks:
        return "weights"
    if setting.annotation is Path:
        return "path"
    if "length" in marks:
        return "length"
    return "position" if "position" in marks else "plain"


def _holds_paths(annotation: object) -> bool:
    return annotation is Path or any(map(_holds_paths, get_args(annotation)))


def _alternatives(annotation: Any) -> set[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _alternatives(arguments[0])
    if origin in (Union, UnionType):
        return {each for argument in arguments for each in _alternatives(argument)}
    return {origin or annotation}


def as_list(typed: object) -> list[Any]:
    """A list-valued setting, which may be typed as `[a, b]`, `a+b`, `a,b` or `a`."""
    if isinstance(typed, str):
        return [item.strip() for item in re.split("[+,]", typed)]
    return list(typed) if isinstance(typed, list | tuple) else [typed]
