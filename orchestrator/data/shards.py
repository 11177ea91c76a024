"""Finding and opening the Parquet files of a dataset."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sdgbench.orchestrator.errors import InputError

_SUFFIX = ".parquet"
_NUMBERED = re.compile(r"(.*-)(\d{5})(-of-(\d{5})).*")  # as `datasets` names shards; some names go on with a hash
_BUFFER = 1 << 20  # bytes; without one, Arrow reads a row group's whole column before its first page
_BATCH = 64  # images


class Shard(NamedTuple):
    path: Path
    state: tuple[int, ...]  # tells one version of the file from the next

    @classmethod
    def at(cls, path: Path) -> "Shard":
        found = path.stat()
        return cls(path, (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))

    def where(self, row: int) -> str:
        return f"{self.path}, row {row}"

    @contextmanager
    def opened(self) -> Iterator[Any]:
        import pyarrow.parquet as pq  # every command imports the benchmarks, and few read Parquet

        options = {"buffer_size": _BUFFER, "pre_buffer": False, "page_checksum_verification": True}
        with _intact(str(self.path)):
            file = pq.ParquetFile(self.path, **options)
        with file:
            yield file

    def batches(self, file: Any, columns: list[str], size: int = _BATCH) -> Iterator[tuple[int, Any]]:
        """Each with the number of its first row. Never more than one row group is in memory."""
        row = 0
        for group in range(file.num_row_groups):
            end = row + file.metadata.row_group(group).num_rows
            with _intact(f"{self.path}, rows {row} to {end - 1}"):
                for batch in file.iter_batches(size, [group], columns, use_threads=False):
                    yield row, batch
                    row += len(batch)
                if row != end:
                    raise OSError("some rows are missing")


def leaf(batch: Any, name: str) -> Any:
    """A column, or with `column.field` a field of one."""
    if name in batch.schema.names:
        return batch.column(name)
    (field,) = batch.column(name.rpartition(".")[0]).flatten()
    return field


def is_parquet(path: Path) -> bool:
    return path.suffix == _SUFFIX or path.is_dir()


def find_shards(path: Path) -> tuple[Shard, ...]:
    """The file itself, or those in and below a folder, in the order of their names."""
    if not path.is_dir():
        return (Shard.at(path),)
    # Unlike pathlib, this follows links and leaves out hidden folders, where downloads keep partial files.
    names = sorted(glob.glob(f"**/*{_SUFFIX}", root_dir=path, recursive=True))  # noqa: PTH207
    if not (files := [path / name for name in names if not (path / name).is_dir()]):
        raise InputError(f"{path} holds no {_SUFFIX} file. Name a CSV file, a Parquet file or a folder of shards.")
    _refuse_gaps(files)
    return tuple(map(Shard.at, files))


def _refuse_gaps(files: list[Path]) -> None:
    """A download that broke off would pass for a smaller dataset."""
    series: dict[tuple[str, str, int], set[int]] = {}
    for file in files:
        if match := _NUMBERED.fullmatch(file.name):
            series.setdefault((str(file.with_name(match[1])), match[3], int(match[4])), set()).add(int(match[2]))
    for (start, end, count), numbers in series.items():
        if len(numbers) < count:
            raise InputError(
                f"the shard {start}{min(set(range(count)) - numbers):05}{end} is missing, and only {len(numbers)} of "
                f"{count} are there. Download the rest, or rename these to use them alone."
            )


@contextmanager
def _intact(where: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{where}: cannot be read as Parquet ({' '.join(str(error).split())})") from None
