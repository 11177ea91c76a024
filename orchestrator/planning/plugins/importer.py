"""Running a plugin's files from their text.

Each version of a plugin is a package of its own. So an edit takes effect in a process that ran the earlier text, and
two plugins can each have a `utils.py`. Neither the import path nor the user's own modules are touched.
"""

import ast
import builtins
import linecache
import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from types import ModuleType
from typing import Any

from sdgbench.old_names import plugin_import
from sdgbench.orchestrator.console import say
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.catalog import ROLES
from sdgbench.orchestrator.planning.plugins.files import FilePlugin, Source, is_free
from sdgbench.orchestrator.planning.plugins.libraries import is_library
from sdgbench.orchestrator.planning.spec import digest


def parts(plugin: FilePlugin) -> dict[type[Any], str]:
    """Each with the file and line that define it. The same text is run once in a process."""
    for source in plugin.sources:
        with suppress(SyntaxError, UnicodeError):  # running it says so
            show_lines(source.path, decode_source(source.text))
    found = _run(plugin.sources)
    if not found:
        verb = "imports" if plugin.sources[0].is_package else "defines"
        raise InputError(
            f"{plugin.path} {verb} no part. It needs a subclass of a method, a feature perturbation, a backbone or a "
            'benchmark, with a line `name = "..."`.'
        )
    return found


def show_lines(filename: str, text: str) -> None:
    """In tracebacks and in pdb, whatever is on the disk. Python never checks an entry that has no time."""
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)


@cache
def _run(sources: tuple[Source, ...]) -> dict[type[Any], str]:
    importer, before = _Importer(sources), set(sys.modules)
    sys.meta_path.insert(0, importer)  # it stays, for imports inside functions
    try:
        first = import_module(f"{importer.root}.{sources[0].module}")
    except (Exception, SystemExit) as error:
        sys.meta_path.remove(importer)
        for name in [importer.root, *importer.sources]:
            sys.modules.pop(name, None)
        raise InputError(_reason(error, sources)) from None
    _note_uncounted(set(sys.modules) - before - {importer.root}, sources[0])
    modules = [
        first,
        *(
            sys.modules[name]
            for name in importer.sources
            if name.startswith(f"{first.__name__}.") and name in sys.modules
        ),
    ]
    members = [member for module in modules for member in vars(module).values()]
    return {
        member: _where(member, importer.sources[member.__module__])
        for catalog in ROLES.values()
        for member in members
        if catalog.is_part(member) and member.__module__ in importer.sources
    }


class _Importer(MetaPathFinder, Loader):
    def __init__(self, sources: tuple[Source, ...]) -> None:
        self.root = f"sdgbench_plugin_{digest([[source.path, source.text.hex()] for source in sources])}"
        self.sources = {f"{self.root}.{source.module}": source for source in sources}
        self._beside = {source.module for source in sources if "." not in source.module and is_free(source.module)}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == self.root:
            return ModuleSpec(name, self, is_package=True)
        source = self.sources.get(name)
        return source and ModuleSpec(name, self, origin=source.path, is_package=source.is_package)

    def exec_module(self, module: ModuleType) -> None:
        if source := self.sources.get(module.__name__):
            vars(module).update(__file__=source.path, __builtins__=vars(builtins) | {"__import__": self._import})
            exec(compile(source.text, source.path, "exec"), vars(module))

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self._beside:
            return plugin_import(name, globals, locals, fromlist, level)
        return builtins.__import__(name, {"__package__": self.root}, None, fromlist or (), 1)


def _reason(error: BaseException, sources: tuple[Source, ...]) -> str:
    paths = [source.path for source in sources]
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    what = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename in paths:
        places.append((error.filename, error.lineno))
        what = f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, SystemExit):
        what = (
            f"it called sys.exit({'' if error.code is None else repr(error.code)}) on being imported. "
            'Put the work of a script under `if __name__ == "__main__":`.'
        )
    path, line = next((place for place in reversed(places) if place[0] in paths), (paths[0], None))
    return f"{path}, line {line}: {what}" if line else f"{path}: {what}"


def _note_uncounted(imported: set[str], first: Source) -> None:
    """Such as those that it reaches by changing `sys.path`. The first release allowed that, so it is not refused."""
    packages = {name.partition(".")[0] for name in imported if getattr(sys.modules.get(name), "__spec__", None)}
    for name in sorted(name for name in packages if name in imported and not is_library(name)):
        say(
            f"{first.path} imports {name}, which is neither installed nor imported from beside it. That code is not in "
            "run ids, so raise the class's `revision` when it changes."
        )


def _where(part: type[Any], source: Source) -> str:
    lines = {node.name: node.lineno for node in ast.walk(ast.parse(source.text)) if isinstance(node, ast.ClassDef)}
    return f"{source.path}, line {lines[part.__name__]}" if part.__name__ in lines else source.path
