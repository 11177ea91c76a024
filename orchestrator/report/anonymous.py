"""A report's text without absolute paths, which would name the author of an anonymous submission."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

T = TypeVar("T")

ELSEWHERE = ".../"  # stands for the folders that are left out

# A slash that starts a word, a value or the path of a file's URL, and not one in `1/3`, `w/o` or `https://host/`.
_ROOT = re.compile(r"""(?:(?<![^\s'"`=(\[,;:+|])|(?<=//))/(?=[^\s/])""")
_REST = re.compile(r"""(?:[^\s'"`,;:)\]}>|+]|\+(?!/))*(?<!\.)""")
# Fields that are never shown as they are. Some locate files, and the others are large.
_UNSHOWN = frozenset({"arguments", "plugins", "images", "seeds", "keys", "cell"})


def without_paths(value: T) -> T:
    """Shortens each absolute path in a text, or in the texts of nested lists, dicts and dataclasses.

    One under the working directory becomes relative. Any other keeps its last name, and as many folders before it as
    tell it from the other paths in `value`. A value without paths is returned itself.
    """
    paths: set[str] = set()

    def note(path: str) -> str:
        paths.add(path)
        return path

    _mapped(value, note)
    if not paths:
        return value
    return cast(T, _mapped(value, {path: _shortened(Path(path), map(Path, paths)) for path in paths}.__getitem__))


def _shortened(path: Path, paths: Iterable[Path]) -> str:
    here, home = Path.cwd(), Path.home()
    if path.is_relative_to(here) and here not in home.parents:
        return str(path.relative_to(here))
    if path == home:
        return "~"
    others, count = [other.parts for other in paths if other != path], 1
    while count < len(path.parts) - 1 and any(other[-count:] == path.parts[-count:] for other in others):
        count += 1
    return ELSEWHERE + "/".join(path.parts[-count:])


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return _in_text(value, change) if "/" in value else value
    if isinstance(value, list):
        return [_mapped(each, change) for each in value]
    if isinstance(value, dict):
        return {_mapped(key, change): _mapped(each, change) for key, each in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        own = {each.name: getattr(value, each.name) for each in fields(value) if each.name not in _UNSHOWN}
        changed = _mapped(own, change)
        return value if changed == own else replace(value, **changed)
    return value


def _in_text(text: str, change: Callable[[str], str]) -> str:
    pieces, done = [], 0
    while root := _ROOT.search(text, done):
        start = root.start()
        # A folder's name may have spaces or commas, which otherwise end a path.
        slashes = [start + slash.end() for slash in re.finditer("/", text[start : start + 4096])]
        folder = max(end for end in slashes if os.path.isdir(text[start:end]))  # noqa: PTH112, it takes any text
        rest = _REST.match(text, folder)
        path = text[start : rest.end() if rest else folder]
        is_path = path.count("/") > 1 or (path != "/" and os.path.exists(path))  # noqa: PTH110
        pieces += [text[done:start], change(path) if is_path else path]
        done = start + len(path)
    return "".join([*pieces, text[done:]])
