"""The files of a report."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa

from sdgbench.orchestrator.errors import FULL_DISK, InputError
from sdgbench.orchestrator.report.formats import frames
from sdgbench.orchestrator.report.formats.latex import latex
from sdgbench.orchestrator.report.formats.page import page
from sdgbench.orchestrator.report.formats.text import markdown
from sdgbench.orchestrator.report.own_files import is_users
from sdgbench.orchestrator.report.runs import runs_frame
from sdgbench.orchestrator.report.sweep_report import VIEWS, SweepReport
from sdgbench.orchestrator.support import version
from sdgbench.orchestrator.support.files import replacing
from sdgbench.orchestrator.support.wording import some_names
from sdgbench.orchestrator.tracking.records import RunRecord

_FORMATS = {"md": markdown, "tex": latex}
_FIGURES = "figures"


def write_report(reports: list[SweepReport], records: Iterable[RunRecord], out: Path, ui: str) -> None:
    """`ui` is the address of the MLflow UI, for links."""
    cells = frames.cells_frame(report.table for report in reports)
    comparisons = frames.comparisons_frame({report.table.layout.sweep: report.comparisons for report in reports})
    files = {name: content for report in reports for name, content in _files(report).items()} | {
        Path("index.html"): page(reports, ui).encode(),
        Path("cells.parquet"): _parquet(cells, frames.CELL_SCHEMA),
        Path("comparisons.parquet"): _parquet(comparisons),
        Path("runs.parquet"): _parquet(frames.without_absolute_paths(runs_frame(records))),
    }
    try:
        if taken := [str(name) for name in files if is_users(out / name)]:
            raise InputError(
                f"the report would overwrite {some_names(taken)} in {out}, which no report wrote. Nothing was written. "
                "Choose another --out, or move that away."
            )
        # No file gets its name until all are written, so a full disk leaves the earlier report as it was.
        with ExitStack() as named:
            for name, content in files.items():
                named.enter_context(replacing(out / name)).write_bytes(content)
            for report in reports:
                _remove_earlier(report.table.layout.file_name, out)
    except OSError as error:
        cause = "its disk is full" if error.errno in FULL_DISK else error.strerror or error
        raise InputError(f"cannot write the report to {out}: {cause}") from None


def _parquet(frame: pd.DataFrame, schema: pa.Schema | None = None) -> bytes:
    frame.attrs["sdgbench"] = version.describe()
    return frame.to_parquet(index=False, schema=schema)


def _signed(text: str, suffix: str) -> bytes:
    """With the version in a last line, as a comment."""
    made_by = f"Made by sdgbench {version.describe()}"
    return (text + (f"\n<!-- {made_by} -->\n" if suffix == "md" else f"% {made_by}\n")).encode()


def _files(report: SweepReport) -> dict[Path, bytes]:
    sweep = report.table.layout.file_name
    files = {Path(f"{sweep}.csv"): frames.csv(report.table).encode()}
    for display in (report.display, *report.views):
        files |= {
            Path(display.view, f"{sweep}.{suffix}"): _signed(render(display), suffix)
            for suffix, render in _FORMATS.items()
        }
    for drawing in report.drawings:
        contents = {"pdf": drawing.pdf, "png": drawing.png, "txt": _signed(f"{drawing.caption}\n", "txt")}
        files |= {Path(_FIGURES, f"{drawing.name}.{suffix}"): content for suffix, content in contents.items()}
    return files


def _remove_earlier(sweep: str, out: Path) -> None:
    """A view or figure of an earlier report must not stay beside this one's table."""
    earlier = [out / view / f"{sweep}.{suffix}" for view in VIEWS for suffix in _FORMATS]
    for suffix in ("pdf", "png", "txt"):
        earlier += [out / _FIGURES / f"{sweep}.{suffix}", out / _FIGURES / sweep / f"effects.{suffix}"]
        earlier += (out / _FIGURES / sweep).glob(f"*-by-*.{suffix}")
    for path in [each for each in earlier if not is_users(each)]:
        path.unlink(missing_ok=True)
