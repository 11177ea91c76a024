"""A model's prediction for each test image of one domain, as a Parquet file. See docs/reference/store.md."""

import io
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from sdgbench.orchestrator.data.images import ImageFiles, ImageSet
from sdgbench.orchestrator.data.joined import JoinedSet
from sdgbench.orchestrator.evaluation.scores import ScoreKey
from sdgbench.orchestrator.support import checksums
from sdgbench.orchestrator.support.files import safe_name

if TYPE_CHECKING:
    import pandas as pd

    from sdgbench.orchestrator.evaluation.accuracy import Predictions

PREDICTIONS = "predictions"  # stands for the metric in their names, and is their folder among a run's artifacts
CONFIDENCE_DECIMALS = 4  # further digits would be most of a file

_ABOUT = "sdgbench"  # the key of the file's metadata


@dataclass(frozen=True)
class PredictionFile:
    step: int
    classes: list[str]  # in label order
    sets: dict[str, str]  # a digest of each set's images and labels. Where two agree, so do the numbers in `image`.
    rows: "pd.DataFrame"  # `set`, `image`, `path`, `label`, `predicted` and `confidence`, with classes as numbers

    def class_name(self, number: int) -> str:
        """An output that the benchmark does not name keeps its number."""
        return self.classes[number] if number < len(self.classes) else str(number)


def predictions_name(score: ScoreKey) -> str:
    """Of the predictions behind a score, such as `ema-1f3a5b7c/predictions_500/sketch`."""
    return str(replace(score, metric=PREDICTIONS, detail=()))


def at_step(name: str, step: int) -> str:
    """The name of those of an earlier step than the last."""
    return f"{name}/step_{step}"


def predictions_path(name: str) -> str:
    """Among the run's artifacts."""
    return f"{PREDICTIONS}/{safe_name(name)}.parquet"


def set_digest(images: ImageSet) -> str:
    return f"{images.fingerprint.content[:16]}{images.fingerprint.labels[:16]}"


def encode(step: int, classes: Sequence[str], sets: Mapping[str, tuple[ImageSet, "Predictions"]]) -> bytes:
    """The predictions must be in the order of their images."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.concat_tables(
        pa.table(
            {
                "set": pa.repeat(name, len(images)),
                "image": np.arange(len(images), dtype=np.int32),
                "path": _path_column(images),
                "label": found.labels.astype(np.int32),
                "predicted": found.predicted.astype(np.int32),
                "confidence": found.confidences.round(CONFIDENCE_DECIMALS),
            }
        )
        for name, (images, found) in sets.items()
    )
    digests = {name: set_digest(images) for name, (images, _) in sets.items()}
    about = {"step": step, "classes": list(map(str, classes)), "sets": digests}
    with pq.ParquetWriter(
        content := io.BytesIO(),
        table.schema,
        compression="zstd",
        use_dictionary=["set", "label", "predicted", "confidence"],
        column_encoding={"image": "DELTA_BINARY_PACKED", "path": "DELTA_BYTE_ARRAY"},
        write_statistics=False,
        store_schema=False,
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({_ABOUT: json.dumps(about)} | checksums.PARQUET_METADATA)
    return checksums.added_to_parquet(content.getvalue())


def decode(content: bytes) -> PredictionFile:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(io.BytesIO(content), read_dictionary=["set"])
    about = json.loads(file.metadata.metadata[_ABOUT.encode()])
    return PredictionFile(
        about["step"], about["classes"], about["sets"], file.read(use_threads=False).to_pandas(use_threads=False)
    )


_path_columns: WeakKeyDictionary[ImageSet, Any] = WeakKeyDictionary()  # the same for each step and run


def _path_column(images: ImageSet) -> Any:
    import pyarrow as pa

    if images not in _path_columns:
        _path_columns[images] = pa.array(_paths(images), pa.string())
    return _path_columns[images]


def _paths(images: ImageSet) -> list[str | None]:
    """As the dataset lists them, and None for images that are not files. None is absolute, since stores are shared."""
    if isinstance(images, JoinedSet):
        joined = [path for part in images.parts for path in _paths(part)]
        return [joined[index] for index in images.chosen]
    if not isinstance(images, ImageFiles):
        return [None] * len(images)
    names = images.listed_names()
    if folders := {name.rpartition(b"/")[0] + b"/" for name in names if name.startswith(b"/")}:
        shared = os.path.commonpath(list(folders)).rstrip(b"/") + b"/"
        names = [name.removeprefix(shared) for name in names]
    return [name.decode(errors="backslashreplace") for name in names]
