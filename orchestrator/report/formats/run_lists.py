"""The panel that a cell of the page opens to. A large grid has too many of their lines for a template."""

from urllib.parse import quote

from markupsafe import Markup, escape

from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.tracking.records import RunRecord


class RunLists:
    def __init__(self, ui: str) -> None:
        self._ui = ui
        self._links: dict[str, str] = {}

    def of(self, cell: Cell, records: dict[str, RunRecord], name: str, title: list[str]) -> Markup:
        """`title` says where the cell stands, after its row. Every text from a store or a sweep is escaped here."""
        place = ", ".join(filter(None, title))
        seeds = "; ".join(f"seed {seed}: {value:.2f}" for seed, value in cell.values.items())
        lines = []
        for seed, readings in sorted(cell.place.seeds.items()):
            lost = cell.diverged.get(seed, ())
            # A run whose parent diverged never starts, so the parent stands for it.
            runs = cell.undecided.get(seed) or [r.parent if r.parent and r.parent in lost else r.run for r in readings]
            lines += [f"<li>Seed {seed}{self._line(cell, run, records.get(run))}</li>\n" for run in runs]
        return Markup(
            f'<div class="runs" id="{name}" popover>\n'
            f'<button class="close" popovertarget="{name}" aria-label="Close">&times;</button>\n'
            f"<p><b>{escape(cell.row)}</b>, {escape(place)}: {escape(cell.text)}<br>\n{seeds}</p>\n"
            f"<ul>\n{''.join(lines)}</ul>\n</div>\n"
        )

    def _line(self, cell: Cell, run: str, record: RunRecord | None) -> str:
        if record is None:
            return f": <code>{escape(run)}</code> not run yet"
        if run not in self._links:
            address = f"{self._ui}/#/experiments/{quote(record.experiment_id)}/runs/{quote(record.mlflow_id)}"
            link = f'<a href="{escape(address)}?workflowType=machine_learning">{escape(run)}</a>'
            self._links[run] = f", from {escape(record.spec.source)}: {link}"
        if reading := cell.readings.get(run):
            step = "each target's best step" if reading[0] is None else f"step {reading[0]}"
            return f"{self._links[run]} {reading[1]:.2f} at {step}"
        failure = f": {escape(cell.failures[run])}" if run in cell.failures else ""
        return f"{self._links[run]} {record.state}, not counted{failure}"
