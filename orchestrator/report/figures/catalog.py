"""Which figures a table gets."""

from collections.abc import Callable

from matplotlib.figure import Figure

from sdgbench.orchestrator.layout.table import ORACLES, FigureKind, FigureLayout, Shown
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.figures import exhibits, scores
from sdgbench.orchestrator.report.figures.canvas import Drawing, finished, styled
from sdgbench.orchestrator.report.figures.effects import grid_figures
from sdgbench.orchestrator.report.figures.mathtext import typeset
from sdgbench.orchestrator.report.marginals import Grid
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.support.checksums import DamagedError
from sdgbench.orchestrator.tracking.figure_files import read_figure_file

_OF_EXHIBITS: dict[FigureKind, Callable[[FigureLayout, list[exhibits.Found]], tuple[Figure, str]]] = {
    "route-statistics": exhibits.statistics,
    "mixpatch-statistics": exhibits.statistics,
    "dsu-statistics": exhibits.statistics,
    "low-frequency": exhibits.low_frequency,
    "confusion": exhibits.confusion,
    "grad-cam": exhibits.grad_cam,
    "features": exhibits.features,
    "generated": exhibits.generated,
}


def draw(table: Table) -> tuple[list[Drawing], list[str]]:
    """The sweep's own figure and a grid's plots; and sentences on what the figure lacks."""
    layout, name = table.layout.figure, table.layout.file_name
    with styled():
        if layout and layout.kind in _OF_EXHIBITS:
            return _of_exhibits(table, layout)
        if not any(cell.state == "measured" and cell.column in table.summary_columns for cell in table.cells):
            return [], []
        tail = " ".join([table.layout.description, caption.conditions(table, spread=False), *caption.footnotes(table)])
        latex = table.layout.style.latex_settings
        of_grid = [
            finished(typeset(figure, latex), f"{name}/{part}", f"{text} {tail}")
            for part, figure, text in grid_figures(Grid(table))
        ]
        if layout is None:
            return of_grid, []
        figure, text = scores.bars(table) if layout.kind == "bars" else scores.lines(table, layout.target)
        sentences = [f"{table.layout.title}.", text, caption.caption(table), *caption.legend(table)]
        return [finished(typeset(figure, latex), name, " ".join(sentences)), *of_grid], []


def _of_exhibits(table: Table, layout: FigureLayout) -> tuple[list[Drawing], list[str]]:
    records = table.results.records
    damaged: list[str] = []
    found = [_found(table, shown, damaged) for shown in layout.shown]
    absent = [f"{shown.row} from {shown.source}" for shown, run in zip(layout.shown, found, strict=True) if run is None]
    lacking = [f"The figure lacks {'; '.join(absent)}."] * bool(absent)
    if not any(found):
        return [], lacking + damaged
    figure, text = _OF_EXHIBITS[layout.kind](layout, list(filter(None, found)))
    step = "" if layout.kind in ("low-frequency", "generated") else ", last step"
    seed = next(records[shown.run].spec.seed for shown in layout.shown if shown.run in records)
    sentences = [f"{table.layout.title}.", text, f"Seed {seed}{step}.", *_winners(layout), caption.scale(table)]
    sentences += [*caption.circumstances(table), *caption.footnotes(table), *lacking]
    return [finished(figure, table.layout.file_name, " ".join(sentences))], lacking + damaged


def _winners(layout: FigureLayout) -> list[str]:
    sentences = [
        f"{shown.row} shows the winner of its search, by the rule {shown.chosen_by}"
        + (", which looks at the targets." if shown.chosen_by in ORACLES else ".")
        for shown in layout.shown
        if shown.chosen_by
    ]
    return list(dict.fromkeys(sentences))


def _found(table: Table, shown: Shown, damaged: list[str]) -> exhibits.Found | None:
    record = table.results.records.get(shown.run)
    if record is None or record.state != "finished":
        return None
    files = {}
    for key, path in shown.artifacts.items():
        try:
            if file := read_figure_file(table.results.store, record, path):
                files[key] = file
        except DamagedError as error:
            damaged.append(str(error))
    return exhibits.Found(table.label(shown.row), shown.source, files) if len(files) == len(shown.artifacts) else None
