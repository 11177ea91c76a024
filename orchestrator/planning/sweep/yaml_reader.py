"""YAML as text with line numbers.

Every scalar stays a string until the setting that it is for parses it. YAML's own guesses would make `1e-3` a word
and a row called `No` a boolean.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import yaml

from sdgbench.orchestrator.errors import InputError, choose, fold, located
from sdgbench.orchestrator.spec import digest

_MOST_BYTES = 1_000_000
_MOST_VALUES = 100_000  # after aliases are expanded
_MOST_DEPTH = 20


@dataclass(frozen=True)
class Entry:
    value: "Value"
    where: str
    has_escapes: bool = False  # double quotes turned something like \t into a character that does not print

    def __repr__(self) -> str:
        return repr(self.value)


Value: TypeAlias = str | list["Value"] | dict[str, Entry]


def read(path: Path, origin: str) -> Value:
    """`origin` names the file in errors."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the sweep file {path}: {error.strerror}") from None
    if len(content) > _MOST_BYTES:
        raise InputError(f"{path} is larger than a sweep file may be ({_MOST_BYTES:,} bytes)")
    return parse(content, origin)


def parse(text: bytes | str, origin: str) -> Value:
    try:
        root = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin}{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{origin}: not UTF-8 text: {str(error).splitlines()[0]}") from None
    except OverflowError:
        raise _too_much(origin) from None
    return "" if root is None else _Reader(origin).read(root, 0)


def mapping(value: Value, what: str) -> dict[str, Entry]:
    if value in ("", "null", "~"):
        return {}
    if not isinstance(value, dict):
        raise InputError(f"{what} must be a mapping of `key: value` lines, not {value!r}")
    return value


def with_keys(entry: Entry, what: str, keys: Sequence[str]) -> dict[str, Entry]:
    """A mapping that may have only these keys, spelled our way."""
    entries: dict[str, Entry] = {}
    for typed, inner in mapping(entry.value, f"{entry.where}: {what}").items():
        with located(inner.where):
            advice = "" if inner.value else "Between braces, text with a comma needs quotes."
            if (key := choose(f"key of `{what}`", typed, keys, advice)) in entries:
                raise InputError(f"{key!r} is repeated")
        entries[key] = inner
    return entries


def text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value:
        raise InputError(f"{what} takes one value, not {value!r}")
    return value


def _too_much(origin: str) -> InputError:
    return InputError(f"{origin}: nested more than {_MOST_DEPTH} deep, or over {_MOST_VALUES:,} values")


class _Loader(yaml.BaseLoader):
    """Stops at the limits, since parsing a megabyte to its end takes many seconds."""

    _values = _depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._values += 1
        if self._depth > _MOST_DEPTH or self._values > _MOST_VALUES:
            raise OverflowError
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class Limits:
    """Counts each use of a value, since aliases multiply them."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._values = 0

    def count(self, depth: int) -> None:
        self._values += 1
        if depth > _MOST_DEPTH or self._values > _MOST_VALUES:
            raise _too_much(self._origin)


class _Reader:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._limits = Limits(origin)

    def read(self, node: yaml.Node, depth: int) -> Value:
        self._limits.count(depth)
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth + 1)
        return str(node.value).strip()

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for key_node, value_node in node.value:
            where = f"{self._origin}, line {key_node.start_mark.line + 1}"
            key = text(self.read(key_node, depth), f"{where}: a key")
            if key in entries:
                raise InputError(f"{where}: {key!r} is repeated")
            is_quoted = isinstance(value_node, yaml.ScalarNode) and value_node.style == '"'
            entries[key] = Entry(self.read(value_node, depth), where, is_quoted and not value_node.value.isprintable())
        inherited: dict[str, Entry] = {}
        if merge := entries.pop("<<", None):
            for source in reversed(merge.value) if isinstance(merge.value, list) else [merge.value]:
                inherited |= mapping(source, f"{merge.where}: what `<<` merges")
        return inherited | entries


def split_table(content: Value) -> tuple[str, Entry | None, Entry | None]:
    """The digest of a file without `table` and `compare`, which change no run, and those. This needs no plugin."""
    entries = dict(mapping(content, "a sweep"))
    typed = {fold(key): key for key in entries}
    block, compare = (entries.pop(typed.get(name, ""), None) for name in ("table", "compare"))
    return digest(repr(entries)), block, compare
