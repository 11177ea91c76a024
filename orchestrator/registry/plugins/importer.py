"""Running a plugin's files from their text.

Each version of a plugin is a package of its own. So an edit takes effect in a process that ran the earlier text, and
two plugins can each have a `utils.py`. Neither the import path nor the user's own modules are touched.
"""

import ast
import builtins
import importlib
import linecache
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.abc import MetaPathFinder, PathEntryFinder
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader
from importlib.util import decode_source
from itertools import filterfalse
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.registry.catalog import ROLES
from sdgbench.orchestrator.registry.plugins.files import FilePlugin, Source, build_of
from sdgbench.orchestrator.registry.plugins.libraries import is_library
from sdgbench.orchestrator.spec import digest

# The repository has these folders at its top, so they are easily taken for packages of their own.
_HOW_TO_IMPORT = {
    "models": "`from sdgbench import Backbone` or `from sdgbench.models.resnet import ResNet`",
    "orchestrator": "`from sdgbench import Method` or `from sdgbench.orchestrator.methods.cperb import CPerb`",
    "perturbations": "`from sdgbench import FeaturePerturbation` or `from sdgbench import MixPatch`",
}
_BUILDS: dict[str, bytes] = {}  # of the compiled extensions, by path, as this process first met them


class _Ran(NamedTuple):
    parts: dict[type[Any], str]
    imported: frozenset[str]  # what it imported that is neither a library nor among its sources
    folders: tuple[str, ...]  # the import path as it left it


def with_all_imports(path: Path) -> FilePlugin:
    """The plugin with the code that only running it reveals, as when it changes `sys.path` or computes a name."""
    plugin, names, folders = FilePlugin.read(path), set[str](), list[str]()
    while True:
        parts(plugin)
        ran = _run(plugin.sources)
        names |= ran.imported
        folders += ran.folders
        whole = FilePlugin.read(path, names, folders)
        if set(whole.filenames) <= set(plugin.filenames):
            return plugin
        plugin = whole


def parts(plugin: FilePlugin) -> dict[type[Any], str]:
    """Each with the file and line that define it. The same text is run once in a process."""
    for source in plugin.sources:
        if source.is_compiled:
            _refuse_other_build(source)
        with suppress(SyntaxError, UnicodeError):  # running it says so
            show_lines(source.path, decode_source(source.text))
    found = _run(plugin.sources).parts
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
def _run(sources: tuple[Source, ...]) -> _Ran:
    importer = _Importer(sources)
    sys.meta_path.insert(0, importer)  # it stays, for imports inside functions
    try:
        first = import_module(f"{importer.root}.{sources[0].module}")
    except (Exception, SystemExit) as error:
        sys.meta_path.remove(importer)
        for name in [importer.root, *importer.sources]:
            sys.modules.pop(name, None)
        raise InputError(_reason(error, sources)) from None
    modules = [
        first,
        *(
            sys.modules[name]
            for name in importer.sources
            if name.startswith(f"{first.__name__}.") and name in sys.modules
        ),
    ]
    members = [member for module in modules for member in vars(module).values()]
    found = {
        member: _where(member, importer.sources[member.__module__])
        for catalog in ROLES.values()
        for member in members
        if catalog.is_part(member) and member.__module__ in importer.sources
    }
    return _Ran(found, frozenset(filterfalse(is_library, importer.others)), tuple(sys.path))


class _Importer(MetaPathFinder):
    def __init__(self, sources: tuple[Source, ...]) -> None:
        self.root = f"sdgbench_plugin_{digest([[source.path, source.text.hex()] for source in sources])}"
        self.sources = {f"{self.root}.{source.module}": source for source in sources}
        # A lone extension is left to Python, since many cannot be loaded under a second name.
        tops = (source.module for source in sources if "." not in source.module and not source.is_compiled)
        self._beside = set(filterfalse(is_library, tops))
        self.others: set[str] = set()  # the names that its code imported from elsewhere
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            vars(importlib), import_module=self._import_module, __getattr__=partial(getattr, importlib)
        )

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == self.root:
            return ModuleSpec(name, None, is_package=True)
        if not (source := self.sources.get(name)):
            return None
        if source.is_compiled:
            return _compiled(name, source)
        spec = ModuleSpec(name, _TextLoader(name, source, self._import), origin=source.path)
        if source.is_package:
            spec.submodule_search_locations = [folder := _Folder(Path(source.path).parent)]
            sys.path_importer_cache[folder] = _Contents(self, name)
        return spec

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        """A computed name means the plugin's own copy too. Another copy would register its parts elsewhere."""

        def own(each: str) -> str:
            return f"{self.root}.{each}" if each.partition(".")[0] in self._beside else each

        if own(name) == name and not name.startswith((".", self.root)):
            self.others.add(name)
        return import_module(own(name), package and own(package))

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
            self.others.update([] if level else [name])
            module = builtins.__import__(name, globals, locals, fromlist or (), level)
            return self._importlib if module is importlib else module
        return builtins.__import__(name, {"__package__": self.root}, None, fromlist or (), 1)


class _TextLoader(SourceFileLoader):
    """The code is the carried text. A package's data files are read from the disk, as usual."""

    def __init__(self, name: str, source: Source, importing: Callable[..., ModuleType]) -> None:
        super().__init__(name, source.path)
        self._text = source.text
        self._builtins = vars(builtins) | {"__import__": importing}

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(__file__=self.path, __builtins__=self._builtins)
        exec(compile(self._text, self.path, "exec"), vars(module))


class _Folder(str):
    """An entry of `__path__`. It names the real folder, but equals only itself, so that it has a finder of its own."""

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


class _Contents(PathEntryFinder):
    """What `pkgutil` lists in a package: its carried modules, whatever is on the disk."""

    def __init__(self, importer: _Importer, package: str) -> None:
        self._importer = importer
        self._package = package

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        return self._importer.find_spec(f"{self._package}.{name.rpartition('.')[2]}", None)

    def iter_modules(self, prefix: str = "") -> Iterator[tuple[str, bool]]:
        for name, source in self._importer.sources.items():
            package, _, last = name.rpartition(".")
            if package == self._package and not source.is_namespace:
                yield prefix + last, source.is_package


def _refuse_other_build(source: Source) -> None:
    if not Path(source.path).is_file():
        return  # importing it says so
    if build_of(source.path) != source.text:
        raise InputError(f"{source.path} is not the build that the runs were planned with. Plan them again.")
    if _BUILDS.setdefault(source.path, source.text) != source.text:
        raise InputError(f"{source.path} was rebuilt, and Python cannot load an extension twice. Restart Python.")


def _compiled(name: str, source: Source) -> ModuleSpec:
    if not Path(source.path).is_file():  # no ImportError, which a package may take as a reason to do without it
        raise InputError(f"{source.path} is missing. A compiled extension is not sent, so every node needs it there.")
    return ModuleSpec(name, ExtensionFileLoader(name, source.path), origin=source.path)


def _reason(error: BaseException, sources: tuple[Source, ...]) -> str:
    paths = [source.path for source in sources]
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    what = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename in paths:
        places.append((error.filename, error.lineno))
        what = f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, ImportError) and (how := _HOW_TO_IMPORT.get((error.name or "").partition(".")[0])):
        what += f". If you mean sdgbench's own code, import it as in {how}."
    elif isinstance(error, SystemExit):
        what = (
            f"it called sys.exit({'' if error.code is None else repr(error.code)}) on being imported. "
            'Put the work of a script under `if __name__ == "__main__":`.'
        )
    path, line = next((place for place in reversed(places) if place[0] in paths), (paths[0], None))
    return f"{path}, line {line}: {what}" if line else f"{path}: {what}"


def _where(part: type[Any], source: Source) -> str:
    lines = {node.name: node.lineno for node in ast.walk(ast.parse(source.text)) if isinstance(node, ast.ClassDef)}
    return f"{source.path}, line {lines[part.__name__]}" if part.__name__ in lines else source.path
