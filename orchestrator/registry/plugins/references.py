"""Everything that a live class reaches of the user's code and values, as plain data for a digest.

The objects are read, and not the statements that made them. So a constant counts with the value that it has now, and
whatever else stands in the script or the notebook does not count.
"""

import builtins
import dataclasses
import hashlib
import inspect
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from enum import Enum, EnumType
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from types import FunctionType, ModuleType, NoneType
from typing import Any, TypeVar

import cloudpickle
import torch

from sdgbench.orchestrator.errors import InputError, located
from sdgbench.orchestrator.registry.plugins import changed_defaults, functions, search_spaces
from sdgbench.orchestrator.registry.plugins.libraries import is_library

CachedFunction: type[Any] = type(cache(len))

_PLAIN = (NoneType, bool, int, float, complex, str, range)
# What Python itself keeps in a class. It tells where the class stands, or repeats the rest, or differs by version.
_BOOKKEEPING = {
    *("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__static_attributes__", "__slotnames__"),
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__orig_bases__", "__parameters__"),
    *("__type_params__", "__abstractmethods__", "_abc_impl", "__dataclass_fields__", "__dataclass_params__"),
    "__replace__",
}
_BY_COMPUTED_NAME = (eval, exec, globals, builtins.__import__, import_module)


class References:
    """`packages` are taken for the user's although they are installed."""

    def __init__(self, packages: Collection[str]) -> None:
        self.texts: dict[str, str] = {}  # of the files and cells that were met
        self.members: dict[ModuleType, set[str]] = {}  # those that are used of the user's modules
        self._packages = packages
        self._names: set[str] = set()  # that the part's functions read, with their attributes
        self._seen: dict[int, tuple[int, object]] = {}  # holds the object, so that no other gets its id
        self._left_out: Collection[str] = ()  # of its classes' members
        self._reads_space = False

    def is_users(self, module: object) -> bool:
        return isinstance(module, str) and (module.partition(".")[0] in self._packages or not is_library(module))

    def of(self, part: type) -> tuple[object, object]:
        """Without its search space, unless other code may read that, and with it."""
        whole, apart = self._of(part, ()), self._of(part, search_spaces.HOOKS)
        return whole if self._reads_space else apart, whole

    def _of(self, part: type, left_out: Collection[str]) -> object:
        self._left_out, self._reads_space = left_out, False
        self._seen.clear()
        self._names.clear()
        value = self._value(part)
        classes = {
            each.__name__ for _, each in self._seen.values() if isinstance(each, type) and each not in part.__mro__
        }
        defaults = changed_defaults.relied_on(part, classes | self._names)
        return [value, defaults] if defaults else value

    def _value(self, value: Any) -> object:
        kind = type(value)
        if kind in _PLAIN:
            return repr(value)
        if kind in (bytes, bytearray):
            return [kind.__name__, hashlib.sha256(value).hexdigest()]
        if kind in (tuple, set, frozenset):
            return [kind.__name__, *map(self._value, value if kind is tuple else sorted(value, key=repr))]
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        if kind in (list, dict):
            return [kind.__name__, *map(self._value, value.items() if kind is dict else value)]
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return self._class(value)
        return self._function(value) if kind is FunctionType else self._object(value)

    def _named(self, members: Iterable[tuple[str, object]]) -> dict[str, object]:
        found = {}
        for name, value in sorted(members, key=lambda member: member[0]):
            with located(name):
                found[name] = self._value(value)
        return found

    def _module(self, module: ModuleType) -> object:
        """One that is used as a whole, as by `getattr`."""
        if not self.is_users(module.__name__):
            return ["module", module.__name__]
        members = {name: value for name, value in vars(module).items() if not name.startswith("__")}
        self.members.setdefault(module, set()).update(members)
        return self._named(members.items())

    def _class(self, cls: type) -> object:
        if not self.is_users(cls.__module__):
            revision = getattr(cls, "revision", None)
            return [cls.__module__, cls.__qualname__, revision if isinstance(revision, int) else None]
        members = {name: value for name, value in vars(cls).items() if name not in {*_BOOKKEEPING, *self._left_out}}
        if isinstance(cls, EnumType):
            members = {name: value for name, value in members.items() if name[0] != "_" or self._is_written(value)}
        if dataclasses.is_dataclass(cls):
            members = {name: value for name, value in members.items() if not _is_generated(value)}
            members["fields"] = [
                members.get("fields"),
                [(f.name, f.default, f.default_factory, f.init, f.compare, f.kw_only) for f in dataclasses.fields(cls)],
                [getattr(cls.__dataclass_params__, name) for name in ("init", "eq", "order", "frozen")],  # type: ignore[attr-defined]
            ]
        return [cls.__name__, self._value((type(cls), *cls.__bases__)), self._named(members.items())]

    def _is_written(self, member: object) -> bool:
        function = getattr(member, "__func__", member)
        return isinstance(function, FunctionType) and self.is_users(function.__module__)

    def _function(self, function: FunctionType) -> object:
        code, home = function.__code__, function.__globals__.get("__name__", "__main__")
        enclosed = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                enclosed[name] = cell.cell_contents
        defaults = [function.__defaults__, function.__kwdefaults__]
        if not self.is_users(home):
            if not self.is_users(function.__module__) and _is_importable(function):
                return [function.__module__, function.__qualname__]
            # What a library's decorator or factory made.
            return [home, code.co_qualname, self._value(defaults), self._named(enclosed.items())]
        for module in functions.imports(code):
            if module.startswith(".") or (self.is_users(module) and _exists(module)):
                raise InputError(
                    f"it imports {module} when it is called. Move that import to the top of the file or cell."
                )
        if code.co_filename not in self.texts:
            self.texts[code.co_filename] = functions.source_text(code.co_filename)
        text = functions.function_code(function, self.texts[code.co_filename])
        self._reads_space |= any(hook in repr(text) for hook in search_spaces.HOOKS)
        attributes = {name: value for name, value in vars(function).items() if not name.startswith("__")}
        return [text, self._value([*defaults, attributes]), self._named(self._used(function, enclosed).items())]

    def _used(self, function: FunctionType, enclosed: dict[str, object]) -> dict[str, object]:
        used: dict[str, object] = {}
        scope = function.__globals__ | enclosed
        for name, *attributes in functions.outer_names(function.__code__):
            self._names.update([name, *attributes])
            whole = scope.get(name, vars(builtins).get(name))
            if name in scope and name not in ("__name__", "__file__"):
                used.update([self._followed(name, whole, attributes)])
            called: Any = vars(whole).get(attributes[0]) if isinstance(whole, ModuleType) and attributes else whole
            if any(called is each for each in _BY_COMPUTED_NAME):
                raise InputError(
                    f"it calls {called.__name__}, so what it uses cannot be told. Name that directly, or give the "
                    "code as a plugin file."
                )
        return used

    def _followed(self, path: str, value: Any, attributes: list[str]) -> tuple[str, object]:
        """Of a user's module, only the member that is named counts."""
        for attribute in attributes:
            if not (isinstance(value, ModuleType) and self.is_users(value.__name__) and attribute in vars(value)):
                break
            self.members.setdefault(value, set()).add(attribute)
            path, value = f"{path}.{attribute}", vars(value)[attribute]
        return path, value

    def _object(self, value: Any) -> object:
        kind = type(value)
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            content = value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes()
            return self._value((kind, str(value.dtype), tuple(value.shape), value.requires_grad, content))
        if isinstance(value, Enum):
            return self._value((kind, value.name, value.value))
        if isinstance(value, TypeVar):
            return repr(value)
        if isinstance(value, CachedFunction | cached_property):
            return self._value((kind, value.func if isinstance(value, cached_property) else value.__wrapped__))
        try:
            reducer = cloudpickle.Pickler.dispatch_table.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:
            raise InputError(_unidentified(kind, error)) from None
        if not isinstance(reduced, str):
            # Its last members may be iterators over a list's or a dict's items.
            return self._value((*reduced[:3], *(items and list(items) for items in reduced[3:5])))
        if self.is_users(module := getattr(value, "__module__", None)):
            raise InputError(_unidentified(kind, "it is known only by its name"))
        return [module, reduced]


def _unidentified(kind: type, reason: object) -> str:
    return (
        f"this {kind.__name__} can neither count in a run's id nor travel to a worker ({reason}). "
        "Make it in the constructor, or give the code as a plugin file."
    )


def _is_generated(member: object) -> bool:
    """By `dataclass`, from the fields."""
    return isinstance(member, FunctionType) and inspect.unwrap(member).__code__.co_qualname.startswith("__create_fn__")


def _is_importable(function: FunctionType) -> bool:
    found: object = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function


def _exists(module: str) -> bool:
    top = module.partition(".")[0]
    return top in sys.modules or find_spec(top) is not None
