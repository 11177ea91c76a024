"""A manifest's rows from Parquet shards, as pandas and Hugging Face's `datasets` write them."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sdgbench.orchestrator.data.class_names import class_key
from sdgbench.orchestrator.data.images import Names, Numbers
from sdgbench.orchestrator.data.manifest_table import SPLITS, Columns, Row, Table, refuse_unnamed_split
from sdgbench.orchestrator.data.shard_images import ShardImages, unpack
from sdgbench.orchestrator.data.shards import Shard, leaf
from sdgbench.orchestrator.errors import InputError, choose, fold, located

_BATCH = 8192  # rows without their images
_SPLITS_IN_NAMES = {word: word for word in SPLITS if word} | {"dev": "val", "eval": "test", "evaluation": "test"}


class _Schema(NamedTuple):
    columns: dict[str, str]  # by role, as the shard spells them
    image_bytes: str | None  # the column, or the field of one, that can hold them
    image_path: str | None
    class_names: dict[str, list[str]]  # of each ClassLabel column
    size: int


class ParquetTable(Table):
    def __init__(self, path: Path, shards: tuple[Shard, ...], columns: Columns) -> None:
        self.path, self._shards = path, shards
        self._schemas = [_schema(shard, columns) for shard in shards]
        self._starts = [0, *accumulate(schema.size for schema in self._schemas)]
        self._refuse_other_class_names()
        self.holds_images = self._starts_with_bytes()

    def where(self, *places: int) -> str:
        found = zip(*self._locate(np.array(places)), strict=True)
        return " and ".join(self._shards[number].where(row) for number, row in found)

    def images(self, labels: Numbers, names: Names, places: Numbers) -> ShardImages:
        numbers, rows = self._locate(places)
        used, numbers = np.unique(numbers, return_inverse=True)
        columns = {}
        for number in used:
            if (column := self._schemas[number].image_bytes) is None:
                raise InputError(f"{self._shards[number].path} holds paths, and the first shard holds images")
            columns[self._shards[number]] = column
        return ShardImages(labels, self.path, names, 16, unpack(self.path, columns), numbers, rows)

    def rows(self) -> Iterator[Row]:
        named = _named_splits(self.path, self._shards)
        for shard, schema, start, split in zip(self._shards, self._schemas, self._starts, named, strict=False):
            columns = {role: name for role, name in schema.columns.items() if role != "image"}
            if schema.image_path:
                columns["image"] = schema.image_path
            with shard.opened() as file:
                if "split" not in columns:
                    refuse_unnamed_split(shard.path, _other_cells(shard, file, schema))
                for first, batch in shard.batches(file, list(dict.fromkeys(columns.values())), _BATCH):
                    places = range(start + first, start + first + len(batch))
                    cells = {"image": [""] * len(batch), "split": [split] * len(batch)}
                    for role, name in columns.items():
                        cells[role] = self._texts(role, leaf(batch, name), schema.class_names.get(name), places)
                    yield from map(Row, places, cells["image"], cells["domain"], cells["label"], cells["split"])

    def _locate(self, places: Numbers) -> tuple[Numbers, Numbers]:
        """The number of each one's shard, and its row there."""
        numbers = np.searchsorted(self._starts, places, side="right") - 1
        return numbers, places - np.array(self._starts)[numbers]

    def _texts(self, role: str, column: Any, names: list[str] | None, places: range) -> list[str]:
        try:
            cells = [(cell or "").strip() for cell in column.cast(pa.string()).to_pylist()]
        except (pa.ArrowException, UnicodeDecodeError):
            raise InputError(
                f"{self.where(places[0])}: the {role} must be a text or a number, and its column holds {column.type}"
            ) from None
        is_numbered = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        if is_numbered and (names is not None or role == "label") and "-1" in cells:
            raise InputError(
                f"{self.where(places[cells.index('-1')])}: the {role} is -1, which marks an image without one. "
                "Remove such rows, or their shard. If -1 is a name, store the column as text."
            )
        if names is None or not is_numbered:
            return cells
        by_number = {"": ""} | {str(number): name.strip() for number, name in enumerate(names)}
        for place, cell in zip(places, cells, strict=True):
            if cell not in by_number:
                raise InputError(f"{self.where(place)}: the {role} is {cell}, and the shard has {len(names)} names")
        return [by_number[cell] for cell in cells]

    def _refuse_other_class_names(self) -> None:
        """Shards that differ in them come from two datasets, or one has lost the meaning of its numbers."""
        for role in ("label", "domain"):
            first, *others = (schema.class_names.get(schema.columns[role], []) for schema in self._schemas)
            for shard, names in zip(self._shards[1:], others, strict=True):
                if names != first:
                    number = next(k for k in range(len(first) + 1) if names[k : k + 1] != first[k : k + 1])
                    ours, theirs = (repr(own[number]) if number < len(own) else "nothing" for own in (names, first))
                    raise InputError(
                        f"{shard.path} calls the {role} {number} {ours}, and {self._shards[0].path} calls it {theirs}. "
                        "All shards must have the same class names."
                    )
            numbers: dict[str, int] = {}
            for number, name in enumerate(first):
                if (twin := numbers.setdefault(class_key(name), number)) != number:
                    raise InputError(
                        f"{self._shards[0].path} calls the {role}s {twin} and {number} {first[twin]!r} and {name!r}, "
                        "which would count as one. Rename one."
                    )

    def _starts_with_bytes(self) -> bool:
        """`datasets` writes the same type for an image that it embeds and for one that it only names."""
        for shard, schema in zip(self._shards, self._schemas, strict=True):
            if schema.size and schema.image_bytes and schema.image_path:
                with shard.opened() as file:
                    _, batch = next(shard.batches(file, [schema.image_bytes], 1))
                    return not leaf(batch, schema.image_bytes).null_count
            if schema.size:
                return bool(schema.image_bytes)
        return False


def _schema(shard: Shard, named: Columns) -> _Schema:
    with shard.opened() as file:
        schema, size = file.schema_arrow, file.metadata.num_rows
    types = {fold(field.name): field.type for field in schema}
    lists_paths = "path" in types and not ("image" in types and _image_fields("image", types["image"])[0])
    columns = {}
    for role, name in named.names("path" if lists_paths else "image").items():
        if role != "split" or named.split or name in types:
            with located(str(shard.path)):
                advice = f"Name the one that holds the {role} as the benchmark's `{role}_column`."
                columns[role] = choose("column", name, schema.names, advice)
            if schema.names.count(columns[role]) > 1:
                raise InputError(f"{shard.path}: two columns are called {columns[role]}")
    fields = _image_fields(columns["image"], schema.field(columns["image"]).type)
    return _Schema(columns, *fields, _class_names(shard, schema), size)


def _image_fields(name: str, kind: Any) -> tuple[str | None, str | None]:
    """Where a column of this type has the bytes, and where the path."""
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind):
        return name, None
    if pa.types.is_struct(kind) and "bytes" in kind.names and _image_fields(name, kind.field("bytes").type)[0]:
        return f"{name}.bytes", f"{name}.path" if "path" in kind.names else None
    return None, f"{name}.path" if pa.types.is_struct(kind) and "path" in kind.names else name


def _class_names(shard: Shard, schema: Any) -> dict[str, list[str]]:
    try:
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        return {
            name: list(map(str, feature["names"]))
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (ValueError, AttributeError, KeyError, TypeError):
        raise InputError(f"{shard.path}: its description of the columns, with the class names, is damaged") from None


def _other_cells(shard: Shard, file: Any, schema: _Schema) -> Iterator[tuple[str, str]]:
    """The first text of each ignored column."""
    others = [field for field in file.schema_arrow if field.name not in schema.columns.values()]
    yield from ((f.name, name) for f in others for name in schema.class_names.get(f.name, [])[:1])
    is_text = pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view, pa.types.is_dictionary
    if schema.size and (texts := [field.name for field in others if any(test(field.type) for test in is_text)]):
        _, batch = next(shard.batches(file, texts, 1))
        yield from ((name, str(cell)) for name, cell in batch.to_pylist()[0].items())


def _named_splits(path: Path, shards: tuple[Shard, ...]) -> list[str]:
    """`datasets` keeps a split in the names of its files, and calls a dataset that has none `train`."""
    splits = []
    for shard in shards:
        words = re.split(r"[-._ 0-9/=]+", shard.path.relative_to(path).as_posix().lower())
        splits.append(next((_SPLITS_IN_NAMES[word] for word in reversed(words) if word in _SPLITS_IN_NAMES), ""))
    return splits if len(set(splits)) > 1 else [""] * len(shards)
