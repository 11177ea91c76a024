"""A manifest's rows from a CSV file, as spreadsheets save it."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from sdgbench.orchestrator.data.manifest_table import Columns, Row, Table, refuse_unnamed_split
from sdgbench.orchestrator.errors import InputError, fold

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 20


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


class CsvTable(Table):
    def __init__(self, path: Path, columns: Columns) -> None:
        self.path = path
        names = list(columns.names("path").values())
        self._needed = names if columns.split else names[:3]
        self._used = list(map(fold, names))

    def where(self, *places: int) -> str:
        return f"{self.path}, {'lines' if len(places) > 1 else 'line'} {' and '.join(map(str, places))}"

    def rows(self) -> Iterator[Row]:
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as text:
                header = self._header(text)
                places = [header.names.index(name) for name in self._used if name in header.names]
                for count, (line, cells) in enumerate(self._lines(text, header)):
                    if not count and self._used[3] not in header.names:
                        first = zip(header.names, cells, strict=False)
                        refuse_unnamed_split(self.path, (pair for pair in first if pair[0] not in self._used))
                    yield Row(line, *[*(cells[place] for place in places), ""][:4])
        except UnicodeDecodeError:
            raise InputError(
                f"{self.path} is not UTF-8 text. A spreadsheet calls that format CSV UTF-8. "
                "The name of a Parquet file must end in .parquet."
            ) from None

    def _header(self, text: TextIO) -> _Header:
        """The first line that names the columns, which also shows what separates them."""
        first = ""
        for line, content in enumerate(islice(text, _MOST_TITLE_LINES), 1):
            first = first or content.strip()
            for separator in _SEPARATORS if len(content) < csv.field_size_limit() else "":
                names = list(map(fold, next(csv.reader([content], delimiter=separator, skipinitialspace=True), [])))
                if all(fold(name) in names for name in self._needed):
                    if repeated := [name for name in self._used if names.count(name) > 1]:
                        raise InputError(f"{self.where(line)}: two columns are called {repeated[0]}")
                    return _Header(line, separator, names)
        lacking = [name for name in self._needed if fold(name) not in map(fold, re.split(f'[{_SEPARATORS}"]', first))]
        raise InputError(
            f"{self.path} needs a header with the columns {', '.join(self._needed[:-1])} and {self._needed[-1]}. "
            f"It starts with {first[:100]!r}, which lacks {', '.join(lacking or self._needed)}."
        )

    def _lines(self, text: TextIO, header: _Header) -> Iterator[tuple[int, list[str]]]:
        """Those that say something, each as wide as the header."""
        reader = csv.reader(text, delimiter=header.separator, skipinitialspace=True, strict=True)
        width, line = max(place for place, name in enumerate(header.names, 1) if name), header.line + 1
        path = header.names.index(self._used[0])
        try:
            for row in reader:
                cells = [cell.strip() for cell in row] + [""] * (width - len(row))
                if any(cells[width:]):
                    raise InputError(
                        f"{self.where(line)}: this row has more cells than the header. "
                        f"A value that holds {header.separator!r} needs quotes around it."
                    )
                # Files that were joined repeat their header.
                if any(cells) and fold(cells[path].lstrip("\ufeff")) != self._used[0]:
                    yield line, cells
                line = header.line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.where(line)}: not valid CSV ({error}). Look at its quotes.") from None
