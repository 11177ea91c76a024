"""The files of a report."""

from collections.abc import Iterable
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.report.frames import CELL_SCHEMA, cells_frame, csv, runs_frame
from orchestrator.report.latex import latex
from orchestrator.report.table import Table
from orchestrator.report.text import markdown
from orchestrator.tracking.records import RunRecord

_FORMATS = {"md": markdown, "tex": latex, "csv": csv}


def write_report(tables: list[Table], records: Iterable[RunRecord], out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        for table in tables:
            for suffix, render in _FORMATS.items():
                (out / f"{table.layout.sweep}.{suffix}").write_text(render(table), encoding="utf-8")
        cells_frame(tables).to_parquet(out / "cells.parquet", index=False, schema=CELL_SCHEMA)
        runs_frame(records).to_parquet(out / "runs.parquet", index=False)
    except OSError as error:
        raise InputError(f"cannot write the report to {out}: {error.strerror or error}") from None
