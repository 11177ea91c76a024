"""A plugin that is given by its path. It is kept as text, so that it can travel to workers that lack its files."""

import ast
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.registry.accepted import Acceptance
from sdgbench.orchestrator.registry.plugins import search_spaces
from sdgbench.orchestrator.registry.plugins.libraries import is_library, users_folders
from sdgbench.orchestrator.registry.revisions import file_digest
from sdgbench.orchestrator.support.files import absolute


class Source(NamedTuple):
    module: str  # its dotted name, from the folder in which it was found
    path: str
    text: bytes
    is_package: bool
    is_namespace: bool = False  # a folder without an __init__.py

    @property
    def is_compiled(self) -> bool:
        """Then its text is only its checksum, and it is loaded from where it lies, as a library is."""
        return self.path.endswith(tuple(EXTENSION_SUFFIXES))


@dataclass(frozen=True)
class FilePlugin:
    """A file or a package, with the files and the whole packages that it imports, unless they are installed."""

    path: str
    sources: tuple[Source, ...] = field(repr=False)  # the first is the one that is run
    code: str = field(repr=False)  # what run ids hold of it
    code_with_spaces: str = field(repr=False)  # what those of store formats 1 and 2 hold
    accepted: tuple[Acceptance, ...] = field(default=(), repr=False, hash=False)

    @classmethod
    def read(cls, given: Path, names: Collection[str] = (), folders: Sequence[str] = ()) -> "FilePlugin":
        """Nothing is run. Running it may show further `names` that it imports, and `folders` to import from."""
        path = absolute(given).resolve()
        try:
            return cls.of(str(path), _with_imports(_own_sources(path), path.parent, names, folders))
        except OSError as error:
            raise InputError(f"cannot read the plugin {error.filename or given}: {error.strerror}") from None

    @classmethod
    def of(cls, path: str, sources: tuple[Source, ...]) -> "FilePlugin":
        trees = list(map(_tree, sources))
        whole = _code(sources, trees)
        is_apart = search_spaces.strip([tree for tree in trees if tree])
        return cls(path, sources, _code(sources, trees) if is_apart else whole, whole)

    @property
    def folder(self) -> Path:
        """A package's own, or the one that holds the file."""
        return Path(self.path) if self.sources[0].is_package else Path(self.path).parent

    @property
    def listing(self) -> dict[str, str]:
        """Each file's text, by its module's path."""
        return {
            each.module.replace(".", "/") + ("/__init__.py" if each.is_package else ".py"): each.text.decode(
                errors="replace"
            )
            for each in self.sources
            if not each.is_compiled
        }

    @property
    def filenames(self) -> list[str]:
        return [source.path for source in self.sources]

    @property
    def trees(self) -> list[ast.Module]:
        return [tree for source in self.sources if (tree := _tree(source))]


def _own_sources(path: Path) -> list[Source]:
    name = (path.name if path.is_dir() else path.stem).replace(".", "_")
    if not path.is_dir():
        return [Source(name, str(path), path.read_bytes(), is_package=False)]
    if not (path / "__init__.py").is_file():
        raise InputError(f"the plugin {path} is a folder without an __init__.py. Add one that imports your parts.")
    return list(_package(path, name))


def _package(folder: Path, name: str) -> Iterator[Source]:
    """All of it, since a package may import its modules by computed names."""
    inner: list[Source] = []
    for path in sorted(folder.iterdir()):
        stem, dot, suffix = path.name.partition(".")
        if path.is_dir():
            if not dot and ((path / "__init__.py").is_file() or _may_be_namespace(path)):
                inner += _package(path, f"{name}.{stem}")
        elif stem == "__init__":
            if dot + suffix in EXTENSION_SUFFIXES and not (folder / "__init__.py").is_file():
                raise InputError(f"{path} is compiled. Install that package, or give it an __init__.py.")
        elif stem and dot + suffix in EXTENSION_SUFFIXES:
            inner.append(_extension(f"{name}.{stem}", path))
        elif stem and suffix == "py":
            inner.append(Source(f"{name}.{stem}", str(path), path.read_bytes(), is_package=False))
    if inner or (folder / "__init__.py").is_file():
        yield _initial(folder, name)
        yield from inner


def _extension(name: str, path: Path) -> Source:
    return Source(name, str(path), build_of(str(path)), is_package=False)


def build_of(extension: str) -> bytes:
    """Its checksum, as a Python expression, so that it counts in run ids as the other sources do."""
    return repr(file_digest(extension)).encode()


def _may_be_namespace(folder: Path) -> bool:
    """A link may lead to a dataset, or back to here. A module of the folder's name comes first."""
    others = folder / "pyvenv.cfg", folder.with_name(f"{folder.name}.py")
    return folder.name.isidentifier() and not folder.is_symlink() and not any(map(Path.exists, others))


def _initial(folder: Path, name: str) -> Source:
    file = folder / "__init__.py"
    exists = file.is_file()
    return Source(name, str(file), file.read_bytes() if exists else b"", is_package=True, is_namespace=not exists)


def _with_imports(
    own: list[Source], beside: Path, names: Collection[str], folders: Sequence[str]
) -> tuple[Source, ...]:
    found: dict[str, Source] = {}
    queue = list(own)
    tops = {own[0].module}
    for source in queue:
        if found.setdefault(source.module, source) is source:
            for name in [*_imports(source), *(sorted(names) if source is own[0] else ())]:
                if _top(name) in tops:
                    continue
                places = chain([beside], () if is_library(name) else users_folders(_top(name), folders))
                if located := next(filter(None, (_located(name, place) for place in places)), None):
                    tops.add(_top(name))
                    queue += located
    return tuple(found.values())


def _imports(source: Source) -> Iterator[str]:
    """The dotted names that its import statements may mean in the user's code, those in functions too.

    As at the end of the import path, a file there hides no library.
    """
    package = source.module.split(".")[: None if source.is_package else -1]
    for node in ast.walk(_tree(source) or ast.Pass()):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if not is_library(alias.name))
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package) + 1:
            start = package[: len(package) + 1 - node.level] if node.level else []
            if node.level or not is_library(node.module or ""):
                yield from (".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names)


def _located(name: str, folder: Path) -> list[Source]:
    """The file that the name starts with, or the whole package."""
    words = name.split(".")
    top = words[0]
    if (file := _module_file(folder / top)) and not (folder / top / "__init__.py").is_file():
        if file.suffix != ".py":
            return [_extension(top, file)]
        return [Source(top, str(file), file.read_bytes(), is_package=False)]
    # A folder of data may have the name of a module that lies elsewhere.
    places = [folder.joinpath(*words[:count]) for count in range(1, len(words) + 1)]
    is_code = any((place / "__init__.py").is_file() or _module_file(place) for place in places)
    return list(_package(folder / top, top)) if is_code else []


def _module_file(place: Path) -> Path | None:
    """A compiled one comes first, as it does for Python."""
    files = (place.with_name(place.name + suffix) for suffix in (*EXTENSION_SUFFIXES, ".py"))
    return next(filter(Path.is_file, files), None)


def _top(name: str) -> str:
    return name.partition(".")[0]


def _tree(source: Source) -> ast.Module | None:
    try:
        return ast.parse(source.text, source.path)
    except (SyntaxError, ValueError):
        return None  # running it says so


def _code(sources: Sequence[Source], trees: Sequence[ast.Module | None]) -> str:
    """Without comments or layout."""
    texts = [ast.unparse(tree) if tree else source.text.hex() for source, tree in zip(sources, trees, strict=True)]
    if len(texts) == 1:
        return texts[0]
    # The plugin's own name is left out, so that renaming it changes nothing.
    own = sources[0].module
    modules = [f"{each.module}.".removeprefix(own) if _top(each.module) == own else each.module for each in sources]
    return json.dumps(dict(zip(modules, texts, strict=True)), sort_keys=True)
