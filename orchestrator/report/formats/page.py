"""index.html: the whole report as one page that loads nothing and runs no script."""

from base64 import b64encode
from collections import Counter
from dataclasses import dataclass
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from sdgbench.orchestrator.planning.names import shipped
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.sweep_report import SweepReport
from sdgbench.orchestrator.tracking.records import RunRecord

_VIEW_NAMES = {
    "best": "Best settings",
    "effects": "Effect of each axis",
    "statistics": "Differences and seed noise",
    "published": "Published beside ours",
    "targets": "By source and target",
    "selection": "Selection rules",
}


@dataclass(frozen=True)
class _Line:
    """A run behind a cell."""

    seed: int
    run: str
    record: RunRecord | None
    reading: tuple[int, float] | None  # the step and the value, if the cell counts it


def page(reports: list[SweepReport], ui: str) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    reported = {report.table.layout.sweep for report in reports}
    return environment.get_template("page.html").render(
        reports=[report for report in reports if report.table.has_results or len(reports) == 1],
        gaps=[(report, gap) for report in reports if (gap := _gap(report))],
        others=[name for name in shipped() if name not in reported and name.startswith(("figure", "pden"))],
        view_names=_VIEW_NAMES,
        ui=ui,
        lines=_lines,
        command=caption.command,
        quote=quote,
        inline=lambda png: f"data:image/png;base64,{b64encode(png).decode()}",
    )


def _lines(cell: Cell, records: dict[str, RunRecord]) -> list[_Line]:
    return [
        _Line(seed, run, records.get(run), cell.readings.get(run))
        for seed, readings in sorted(cell.place.seeds.items())
        for reading in readings
        # A run whose parent diverged never starts, so the parent stands for it.
        for run in [reading.parent if reading.parent in cell.diverged.get(seed, []) and reading.parent else reading.run]
    ]


def _gap(report: SweepReport) -> str:
    table, records = report.table, report.table.results.records
    parts = list(report.lacking)
    if not caption.is_complete(table):
        cells = sum(cell.state == "missing" or cell.lacks_seeds for cell in table.cells)
        states = Counter(records[run].state if run in records else "new" for run in table.layout.run_ids())
        runs = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items()))
        parts.insert(
            0, f"{cells:,} of {len(table.cells):,} cells are incomplete at {table.layout.scale} scale. Runs: {runs}."
        )
    return " ".join(parts)
