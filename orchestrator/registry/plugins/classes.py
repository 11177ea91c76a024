"""Parts that are given as classes. They are pickled with the user's code that they reach, which a worker may lack."""

import inspect
import io
import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from sdgbench.orchestrator.errors import InputError, located
from sdgbench.orchestrator.registry import accepted as acceptances
from sdgbench.orchestrator.registry.accepted import Acceptance
from sdgbench.orchestrator.registry.catalog import catalog_of
from sdgbench.orchestrator.registry.plugins.importer import show_lines
from sdgbench.orchestrator.registry.plugins.references import CachedFunction, References
from sdgbench.orchestrator.spec import digest
from sdgbench.orchestrator.support.files import absolute


@dataclass(frozen=True)
class ClassPlugin:
    """All the classes of one call, so that what they share is still shared on a worker."""

    digests: tuple[tuple[str, str], ...]  # of each, without its search space and with it
    pickled: bytes = field(compare=False, repr=False)
    texts: dict[str, str] = field(compare=False, repr=False)  # of their files and cells
    accepted: tuple[Acceptance, ...] = field(repr=False, hash=False)
    originals: tuple[type[Any], ...] = field(default=(), compare=False)  # only in the process that has them

    @classmethod
    def of(cls, parts: Sequence[type[Any]]) -> "ClassPlugin":
        for part in parts:
            catalog_of(part)
        digests, references = _identified(parts)
        # An annotation that is text could not be evaluated on a worker, which gets only the names that code uses.
        constructors = [inspect.unwrap(part.__init__) for part in parts]
        try:
            annotations = [
                (each, inspect.get_annotations(each, eval_str=True))
                for each in constructors
                if references.is_users(getattr(each, "__module__", None))
            ]
            with ExitStack() as held:
                _Pickler(file := io.BytesIO(), references, held).dump((tuple(parts), annotations))
        except Exception as error:
            names = " and ".join(part.__name__ for part in parts)
            raise InputError(f"{names} cannot be sent to a worker: {type(error).__name__}: {error}") from None
        accepted = [each for folder in dict.fromkeys(map(folder_of, parts)) for each in acceptances.read(folder)]
        return cls(digests, file.getvalue(), references.texts, tuple(accepted), tuple(parts))

    @property
    def filenames(self) -> list[str]:
        return list(self.texts)

    @property
    def listing(self) -> dict[str, str]:
        """Each file's text by its name. A notebook's cells get new names as they are run, so they are joined."""
        found: dict[str, str] = {}
        for filename, text in self.texts.items():
            name = Path(filename).name if Path(filename).is_file() else "cells"
            found[name] = f"{found[name]}\n{text}" if name in found else text
        return found

    def parts(self) -> tuple[type[Any], ...]:
        """The user's own classes while all that they reach is as it was, and otherwise the copies made of them then."""
        if self.originals:
            with suppress(InputError):
                if _identified(self.originals)[0] == self.digests:
                    return self.originals
        else:
            for filename, text in self.texts.items():
                show_lines(filename, text)
        parts, annotations = _Unpickler(io.BytesIO(self.pickled)).load()
        for constructor, evaluated in annotations:
            constructor.__annotations__ = evaluated
        return tuple(parts)

    def __reduce__(self) -> tuple[object, ...]:
        return ClassPlugin, (self.digests, self.pickled, self.texts, self.accepted)


def folder_of(part: type[Any]) -> Path:
    """That of the file which defines it. In a notebook, the working folder."""
    own = next((each.__globals__ for each in vars(part).values() if isinstance(each, FunctionType)), None)
    if own is None or own.get("__name__") != part.__module__:
        own = getattr(sys.modules.get(part.__module__), "__dict__", {})
    return absolute(own["__file__"]).parent if own and own.get("__file__") else Path.cwd()


def _identified(parts: Sequence[type[Any]]) -> tuple[tuple[tuple[str, str], ...], References]:
    references = References({part.__module__.partition(".")[0] for part in parts} - {"sdgbench"})
    digests = []
    for part in parts:
        with located(f"the class {part.__name__}"):
            apart, whole = references.of(part)
        digests.append((digest(apart), digest(whole)))
    return tuple(digests), references


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, references: References, held: ExitStack) -> None:
        super().__init__(file)
        self._references = references
        self._held = held

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            if self._references.is_users(value.__name__):
                used = self._references.members.get(value, ())
                return ModuleType, (value.__name__,), {name: vars(value)[name] for name in used}
        elif isinstance(value, cached_property):
            return cached_property, (value.func,), {"attrname": value.attrname}
        elif isinstance(value, CachedFunction) and self._references.is_users(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        elif isinstance(value, type | FunctionType) and self._references.is_users(value.__module__):
            self._send_by_value(value.__module__)
        return super().reducer_override(value)

    def _send_by_value(self, module: str) -> None:
        if module in sys.modules and module not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[module])
            self._held.callback(cloudpickle.unregister_pickle_by_value, sys.modules[module])


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name not in ("_make_skeleton_class", "_make_skeleton_enum"):
            return found
        # Given its last argument but one, cloudpickle would find the user's own class and overwrite its members.
        return lambda *arguments: found(*arguments[:-2], None, arguments[-1])
