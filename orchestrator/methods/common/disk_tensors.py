"""Room for the images that a method generates, which can outnumber the source's several times."""

import mmap
import tempfile
import weakref
from collections.abc import Sequence
from typing import BinaryIO

import torch
from torch import Tensor

_GROUP = 256


class DiskTensorList:
    """A growing list of tensors of one shape. They lie in a nameless temporary file, so memory stays flat."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._file: BinaryIO | None = None
        self._shape = torch.Size()
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def extend(self, rows: Tensor) -> range:
        """Store each row, and return their places."""
        if self._file is None:
            self._file, self._shape = tempfile.TemporaryFile(), rows.shape[1:]  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        if rows.shape[1:] != self._shape:
            raise ValueError(f"a list of {tuple(self._shape)} cannot take {tuple(rows.shape[1:])}")
        try:
            self._file.seek(self._count * self._row_bytes)
            self._file.write(rows.detach().to("cpu", self._dtype).numpy().tobytes())
            self._file.flush()
        except OSError as error:
            advice = f"Generated images are kept in {tempfile.gettempdir()}; set TMPDIR to a folder with more room"
            raise OSError(error.errno, f"{error.strerror}. {advice}") from error
        self._count += len(rows)
        return range(self._count - len(rows), self._count)

    def read(self, places: Sequence[int]) -> Tensor:
        """One or more stored rows, on the CPU."""
        if self._file is None or not all(0 <= place < self._count for place in places):
            raise IndexError(f"the list has {self._count} rows")
        data = bytearray()
        for place in places:
            self._file.seek(place * self._row_bytes)
            data += self._file.read(self._row_bytes)
        return torch.frombuffer(data, dtype=self._dtype).view(len(places), *self._shape)

    def rows(self) -> Tensor:
        """All of them, mapped from the file."""
        if self._file is None or not self._count:
            return torch.empty(0, dtype=self._dtype)
        mapped = mmap.mmap(self._file.fileno(), self._count * self._row_bytes, access=mmap.ACCESS_COPY)
        return torch.frombuffer(mapped, dtype=self._dtype).view(self._count, *self._shape)

    def refill(self, rows: Tensor) -> None:
        self._count = 0
        for start in range(0, len(rows), _GROUP):
            self.extend(rows[start : start + _GROUP])

    @property
    def _row_bytes(self) -> int:
        return self._shape.numel() * self._dtype.itemsize
