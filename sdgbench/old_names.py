"""The first release's import paths, such as `orchestrator.methods.cperb`, which give the same objects as today's.

A plugin's code is in its run ids, so its author must never have to edit an import line.
"""

import builtins
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

PACKAGES = ("models", "orchestrator", "perturbations")
_MOVED = {
    "orchestrator.benchmarks.recipe": "orchestrator.recipe",
    "orchestrator.benchmarks.transfer": "orchestrator.benchmarks.class_folders",
    "orchestrator.data.people": "orchestrator.data.reid",
    "orchestrator.pulse": "orchestrator.heartbeat",
    **{
        f"orchestrator.methods.{name}": f"orchestrator.methods.common.{name}"
        for name in ("ascent", "augmentation", "consistency", "inner", "pairs", "restyling")
    },
    **{
        f"models.{name}": f"orchestrator.methods.networks.{name}"
        for name in ("asr", "autoencoder", "generators", "style_complement", "transformation")
    },
}
# The `__path__` of a package under its old name. It has no folder, so no file is ever run twice.
_NO_FOLDER: list[str] = []


def serve(package: str) -> None:
    """Each of the three packages calls this with its `__name__`. Under today's name, nothing happens."""
    if package in PACKAGES:
        sys.modules[package].__path__ = _NO_FOLDER
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)


def is_served(module: str) -> bool:
    """Whether that name has been imported as one of ours, and not as a package of the user's."""
    top = module.partition(".")[0]
    return top in PACKAGES and getattr(sys.modules.get(top), "__path__", None) is _NO_FOLDER


def plugin_import(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    """`__import__` inside a plugin, where the three names are ours even if the user's own `models` comes first."""
    top = name.partition(".")[0]
    if level or top not in PACKAGES:
        return builtins.__import__(name, globals, locals, fromlist or (), level)
    for old in (name, *(f"{name}.{item}" for item in fromlist or ())):
        if old in _MOVED:
            parent, _, child = old.rpartition(".")
            setattr(import_module(today(parent)), child, import_module(today(old)))
    module = builtins.__import__(today(name), fromlist=fromlist or ["__name__"])
    return module if fromlist else import_module(today(top))


def today(old: str) -> str:
    return f"sdgbench.{_MOVED.get(old, old)}"


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if path is not _NO_FOLDER or not (found := find_spec(today(name))):
            return None
        spec = ModuleSpec(name, self, origin=found.origin)
        spec.submodule_search_locations = None if found.submodule_search_locations is None else _NO_FOLDER
        return spec

    def exec_module(self, module: ModuleType) -> None:
        names = vars(import_module(today(module.__name__)))
        vars(module).update({name: value for name, value in names.items() if not name.startswith("__")})


_FINDER = _Finder()
