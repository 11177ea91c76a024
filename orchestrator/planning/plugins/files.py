"""A plugin that is given by its path. It is kept as text, so that it can travel to workers that lack its files."""

import ast
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sdgbench import old_names
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.files import absolute
from sdgbench.orchestrator.planning.plugins.libraries import is_library
from sdgbench.orchestrator.planning.plugins.spelling import spelled, spellings


class Source(NamedTuple):
    module: str  # its dotted name, from the folder in which the plugin lies
    path: str
    text: bytes
    is_package: bool


@dataclass(frozen=True)
class FilePlugin:
    """A file or a package, with the files beside it that it imports."""

    path: str
    sources: tuple[Source, ...] = field(repr=False)  # the first is the one that is run
    code: str = field(repr=False)  # what run ids hold of it

    @classmethod
    def read(cls, given: Path) -> "FilePlugin":
        """Nothing is run."""
        path = absolute(given).resolve()
        try:
            first, *others = sources = _with_imports(_own_sources(path), path.parent)
        except OSError as error:
            raise InputError(f"cannot read the plugin {error.filename or given}: {error.strerror}") from None
        if not others:
            return cls(str(path), sources, _code(first))
        # The plugin's own name is left out, so that renaming it changes nothing.
        names = [
            f"{source.module}.".removeprefix(f"{first.module}")
            if _top(source.module) == first.module
            else source.module
            for source in sources
        ]
        return cls(str(path), sources, json.dumps(dict(zip(names, map(_code, sources), strict=True)), sort_keys=True))

    @property
    def filenames(self) -> list[str]:
        return [source.path for source in self.sources]

    def spellings(self) -> list[str]:
        """Every text that has stood for this code in run ids."""
        tree = _tree(self.sources[0]) if len(self.sources) == 1 else None
        return spellings(tree) if tree else [self.code]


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
        if path.is_dir() and path.name.isidentifier() and not (path / "pyvenv.cfg").exists():
            # A link may lead to a dataset, or back to here.
            if not path.is_symlink() or (path / "__init__.py").is_file():
                inner += _package(path, f"{name}.{path.name}")
        elif path.suffix == ".py" and path.stem != "__init__" and "." not in path.stem:
            inner.append(Source(f"{name}.{path.stem}", str(path), path.read_bytes(), is_package=False))
    if inner or (folder / "__init__.py").is_file():
        yield _initial(folder, name)
        yield from inner


def _initial(folder: Path, name: str) -> Source:
    file = folder / "__init__.py"
    return Source(name, str(file), file.read_bytes() if file.is_file() else b"", is_package=True)


def _with_imports(own: list[Source], folder: Path) -> tuple[Source, ...]:
    found = {source.module: source for source in reversed(own)}
    queue = [source for source in own if found[source.module] is source]
    for source in queue:
        for name in _imports(source):
            for each in _located(name, folder):
                if found.setdefault(each.module, each) is each:
                    queue.append(each)
    return tuple(queue)


def _imports(source: Source) -> Iterator[str]:
    """The dotted names that its import statements may mean in the plugin's folder, those in functions too."""
    package = source.module.split(".")[: None if source.is_package else -1]
    for node in ast.walk(_tree(source) or ast.Pass()):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if is_free(alias.name))
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package) + 1:
            start = package[: len(package) + 1 - node.level] if node.level else []
            if node.level or is_free(node.module or ""):
                yield from (".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names)


def is_free(name: str) -> bool:
    """Whether a file beside the plugin can have this name. As at the end of the import path, it hides no library."""
    return _top(name) not in old_names.PACKAGES and not is_library(name)


def _located(name: str, folder: Path) -> list[Source]:
    """The module and the packages above it, as far as they exist. `a.*` is all of `a`, if it has an `__all__`."""
    found: list[Source] = []
    words = name.split(".")
    for count, word in enumerate(words, 1):
        module, file = ".".join(words[:count]), folder / f"{word}.py"
        if word == "*":
            found += _package(folder, found[-1].module) if found and b"__all__" in found[-1].text else []
        elif file.is_file() and not (folder / word / "__init__.py").is_file():
            return [*found, Source(module, str(file), file.read_bytes(), is_package=False)]
        if not (folder := folder / word).is_dir():
            break
        found.append(_initial(folder, module))
    # A folder of data may have the name of a module that lies elsewhere.
    return found if any(Path(source.path).is_file() for source in found) else []


def _top(name: str) -> str:
    return name.partition(".")[0]


def _tree(source: Source) -> ast.Module | None:
    try:
        return ast.parse(source.text, source.path)
    except (SyntaxError, ValueError):
        return None  # running it says so


def _code(source: Source) -> str:
    tree = _tree(source)
    return spelled(tree) if tree else source.text.hex()
