"""Users' own parts. A plugin is kept as its text, so that it can travel to workers that cannot see its file."""

import ast
import builtins
import linecache
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from sdgbench.old_names import plugin_import
from sdgbench.orchestrator.errors import InputError, located
from sdgbench.orchestrator.files import absolute
from sdgbench.orchestrator.planning import assignments
from sdgbench.orchestrator.planning.catalog import ROLES
from sdgbench.orchestrator.planning.spec import digest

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
    module, tree = _execute(plugin)
    code = ast.unparse(tree)  # without comments or layout
    members = [member for member in vars(module).values() if getattr(member, "__module__", None) == module.__name__]
    parts = {member: catalog for catalog in ROLES.values() for member in members if catalog.is_part(member)}
    if not parts:
        raise InputError(
            f"{plugin.path} defines no part. It needs a subclass of a method, a feature perturbation, a backbone or a "
            'benchmark, with a line `name = "..."`.'
        )
    lines = {node.name: node.lineno for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
    for part, catalog in parts.items():
        # Edited code makes other runs, and so does a new revision of the class that it builds on.
        part.revision = int(digest([code, part.revision])[:12], 16)
        with located(f"{plugin.path}, line {lines[part.__name__]}" if part.__name__ in lines else plugin.path):
            catalog.add(part)
        ORIGINS[part] = plugin.path, digest(code)
    assignments.keys.cache_clear()


def blamed(error: BaseException, paths: Sequence[str] = ()) -> str | None:
    """The error with the last line of a plugin that it passed through, if it passed through any."""
    plugins = {*paths, *(path for path, _ in ORIGINS.values())}
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in plugins]
    return f"{frames[-1].filename}, line {frames[-1].lineno}: {type(error).__name__}: {error}" if frames else None


def is_edited(path: str, code: str) -> bool:
    """Whether the file's code no longer has that digest. It is not run. Of a file that is gone, nothing is known."""
    try:
        return digest(ast.unparse(ast.parse(Path(path).read_bytes()))) != code
    except (SyntaxError, ValueError):
        return True
    except OSError:
        return False


def _execute(plugin: Plugin) -> tuple[ModuleType, ast.Module]:
    module = ModuleType(f"sdgbench_plugin_{digest(plugin.path)}")
    module.__file__ = plugin.path
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": plugin_import}
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        tree = ast.parse(plugin.source, plugin.path)
        # So that a worker's tracebacks show the lines.
        linecache.cache[plugin.path] = (0, None, decode_source(plugin.source).splitlines(True), plugin.path)
        exec(compile(tree, plugin.path, "exec"), vars(module))
    except Exception as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        reason = f"{plugin.path}{line}: {type(error).__name__}: {getattr(error, 'msg', error)}"
        raise InputError(blamed(error, [plugin.path]) or reason) from None
    return module, tree
