"""Room for the images that a method generates, which can outnumber the source's several times."""

import mmap
import tempfile
import weakref
from collections import deque
from collections.abc import Sequence
from typing import BinaryIO

import torch
from torch import Tensor

from sdgbench.orchestrator.methods.common.download import Download

_GROUP = 256
_MOST_ARRIVING = 64


class DiskTensorList:
    """A growing list of tensors of one shape. They lie in a nameless temporary file, so memory stays flat."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._file: BinaryIO | None = None
        self._shape = torch.Size()
        self._count = self._written = 0
        self._arriving: deque[Download] = deque()  # the rows after those that are written

    def __len__(self) -> int:
        return self._count

    def extend(self, rows: Tensor) -> range:
        """Store each row, and return their places. Rows from a card are written once they have arrived."""
        if self._file is None:
            self._file, self._shape = tempfile.TemporaryFile(), rows.shape[1:]  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        if rows.shape[1:] != self._shape:
            raise ValueError(f"a list of {tuple(self._shape)} cannot take {tuple(rows.shape[1:])}")
        self._arriving.append(Download(rows.to(self._dtype)))
        self._count += len(rows)
        while self._arriving and (self._arriving[0].has_arrived() or len(self._arriving) > _MOST_ARRIVING):
            self._write_next()
        return range(self._count - len(rows), self._count)

    def read(self, places: Sequence[int]) -> Tensor:
        """One or more stored rows, on the CPU."""
        if self._file is None or not all(0 <= place < self._count for place in places):
            raise IndexError(f"the list has {self._count} rows")
        while self._written <= max(places):
            self._write_next()
        data = bytearray()
        for place in places:
            self._file.seek(place * self._row_bytes)
            data += self._file.read(self._row_bytes)
        return torch.frombuffer(data, dtype=self._dtype).view(len(places), *self._shape)

    def rows(self) -> Tensor:
        """All of them, mapped from the file."""
        if self._file is None or not self._count:
            return torch.empty(0, dtype=self._dtype)
        while self._arriving:
            self._write_next()
        mapped = mmap.mmap(self._file.fileno(), self._count * self._row_bytes, access=mmap.ACCESS_COPY)
        return torch.frombuffer(mapped, dtype=self._dtype).view(self._count, *self._shape)

    def refill(self, rows: Tensor) -> None:
        self._count = self._written = 0
        self._arriving.clear()
        for start in range(0, len(rows), _GROUP):
            self.extend(rows[start : start + _GROUP])

    @property
    def nbytes(self) -> int:
        return self._count * self._row_bytes

    def _write_next(self) -> None:
        assert self._file is not None
        rows = self._arriving.popleft().result()
        try:
            self._file.seek(self._written * self._row_bytes)
            self._file.write(rows.numpy().tobytes())
            self._file.flush()
        except OSError as error:
            advice = f"Generated images are kept in {tempfile.gettempdir()}; set TMPDIR to a folder with more room"
            raise OSError(error.errno, f"{error.strerror}. {advice}") from error
        self._written += len(rows)

    @property
    def _row_bytes(self) -> int:
        return self._shape.numel() * self._dtype.itemsize
