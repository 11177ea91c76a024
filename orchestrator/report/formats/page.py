"""index.html: the whole report as one page that loads nothing and runs no script."""

import re
from base64 import b64encode
from collections import Counter
from dataclasses import dataclass
from itertools import count
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sdgbench.orchestrator.planning.sweep.names import shipped
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.anonymous import without_paths
from sdgbench.orchestrator.report.curves import training_curves
from sdgbench.orchestrator.report.display_table import Panel, placeholders
from sdgbench.orchestrator.report.formats import charts
from sdgbench.orchestrator.report.formats.run_lists import RunLists
from sdgbench.orchestrator.report.sweep_report import VIEWS, SweepReport
from sdgbench.orchestrator.support import version
from sdgbench.orchestrator.support.wording import plural

_RUN_STATES = {"new": "not started", "running": "still running"}


@dataclass(frozen=True)
class _Entry:
    """A sweep in the list of contents."""

    report: SweepReport
    is_shown: bool  # or else it is only listed as missing
    progress: str
    gap: str


def page(reports: list[SweepReport], ui: str) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    reports = sorted(reports, key=_order)
    reported = {report.table.layout.sweep for report in reports}
    return environment.get_template("page.html").render(
        entries=[_Entry(r, r.table.has_results or len(reports) == 1, _progress(r), _gap(r)) for r in reports],
        training_curves=training_curves,
        charts=charts,
        footnotes=caption.footnotes,
        placeholders=placeholders,
        next_number=count(1).__next__,
        others=[name for name in shipped() if name not in reported and name.startswith(("table", "figure", "pden"))],
        view_names=VIEWS,
        ui=ui,
        version=version.describe(),
        run_lists=RunLists(ui),
        command=lambda table: without_paths(caption.command(table)),
        unbroken=_unbroken,
        longest_word=_longest_word,
        quote=quote,
        inline=lambda png: f"data:image/png;base64,{b64encode(png).decode()}",
    )


def _unbroken(text: str) -> Markup:
    """A browser would otherwise break `1e-05` or `p4-equal` after the hyphen."""
    return Markup(" ").join(
        Markup('<span class="word">{}</span>').format(word) if "-" in word[1:] else word for word in text.split(" ")
    )


def _longest_word(panel: Panel) -> int:
    """In the first column, which stays in place while the others scroll."""
    texts = [panel.headings[0].text, *(row[0].text for row in panel.rows)]
    return max((len(word) for text in texts for word in text.split()), default=0)


def _order(report: SweepReport) -> tuple[int, list[str]]:
    """Users' own sweeps and the demo, then the paper's tables and figures, then the rest. Numbers count as numbers."""
    name = report.table.layout.sweep
    is_own = name == "demo" or name not in shipped()
    group = 0 if is_own else {"table": 1, "figure": 2}.get(name.partition("-")[0], 3)
    return group, [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name.casefold())]


def _progress(report: SweepReport) -> str:
    """Of the cells that runs can fill."""
    cells = report.table.trainable_cells
    begun, partial = sum(cell.state != "missing" for cell in cells), sum(cell.lacks_seeds for cell in cells)
    if begun == len(cells) and not partial:
        return "its figure is incomplete" if report.lacking else "complete"
    if not begun:
        return "no results yet"
    return f"{begun:,} of {plural(len(cells), 'cell')}" + f", {partial:,} with only some seeds" * bool(partial)


def _gap(report: SweepReport) -> str:
    table, records = report.table, report.table.results.records
    parts = list(report.lacking)
    if not caption.is_complete(table):
        lacking = sum(cell.state == "missing" or cell.lacks_seeds for cell in table.cells)
        cells = plural(len(table.trainable_cells), "cell")
        states = Counter(
            records[run].state if run in records else "new"
            for run in table.layout.run_ids() | table.layout.stand_in_ids(table.rule)
        )
        runs = ", ".join(f"{number:,} {_RUN_STATES.get(state, state)}" for state, number in sorted(states.items()))
        needed = f"It needs {plural(states.total(), 'run')}: {runs}."
        verb = "is" if lacking == 1 else "are"
        parts.insert(0, f"{lacking:,} of {cells} {verb} incomplete at {table.layout.scale} scale. {needed}")
    return " ".join(parts)
