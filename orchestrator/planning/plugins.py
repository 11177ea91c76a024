"""Users' own parts. A plugin is kept as its text, so that it can travel to workers that cannot see its file."""

import ast
import linecache
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from orchestrator.errors import InputError, located
from orchestrator.files import absolute
from orchestrator.planning import assignments
from orchestrator.planning.catalog import ROLES
from orchestrator.planning.spec import digest

# The path of the file that each plugged-in part came from, and the digest of its code.
ORIGINS: dict[type, tuple[str, str]] = {}


@dataclass(frozen=True)
class Plugin:
    path: str
    source: bytes

    @classmethod
    def read(cls, path: Path) -> "Plugin":
        try:
            return cls(str(absolute(path).resolve()), absolute(path).read_bytes())
        except OSError as error:
            raise InputError(f"cannot read the plugin {path}: {error.strerror}") from None


def load_all(paths: Sequence[Path]) -> tuple[Plugin, ...]:
    found = tuple(dict.fromkeys(map(Plugin.read, paths)))
    for plugin in found:
        load(plugin)
    return found


@cache
def load(plugin: Plugin) -> None:
    """Run the file, once in a process, and add its parts to the catalogs."""
    module, code = _execute(plugin)
    members = [member for member in vars(module).values() if getattr(member, "__module__", None) == module.__name__]
    parts = {member: catalog for catalog in ROLES.values() for member in members if catalog.is_part(member)}
    if not parts:
        raise InputError(
            f"{plugin.path} defines no part. It needs a subclass of a method, a feature perturbation, a backbone or a "
            'benchmark, with a line `name = "..."`.'
        )
    for part, catalog in parts.items():
        # Edited code makes other runs, and so does a new revision of the class that it builds on.
        part.revision = int(digest([code, part.revision])[:12], 16)
        with located(plugin.path):
            catalog.add(part)
        ORIGINS[part] = plugin.path, digest(code)
    assignments.keys.cache_clear()


def is_edited(path: str, code: str) -> bool:
    """Whether the file's code no longer has that digest. It is not run. Of a file that is gone, nothing is known."""
    try:
        return digest(ast.unparse(ast.parse(Path(path).read_bytes()))) != code
    except (SyntaxError, ValueError):
        return True
    except OSError:
        return False


def _execute(plugin: Plugin) -> tuple[ModuleType, str]:
    """The module, and its code without comments or layout."""
    module = ModuleType(f"sdgbench_plugin_{digest(plugin.path)}")
    module.__file__ = plugin.path
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        tree = ast.parse(plugin.source, plugin.path)
        # So that a worker's tracebacks show the lines.
        linecache.cache[plugin.path] = (0, None, decode_source(plugin.source).splitlines(True), plugin.path)
        exec(compile(tree, plugin.path, "exec"), vars(module))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == plugin.path]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise InputError(f"{plugin.path}{f', line {line}' if line else ''}: {type(error).__name__}: {reason}") from None
    return module, ast.unparse(tree)
