"""Tables and figures in one column of a paper."""

import re
import subprocess

import pytest
from matplotlib.figure import Figure

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.figures.canvas import finished, styled
from sdgbench.orchestrator.report.figures.mathtext import typeset
from sdgbench.orchestrator.report.files import write_report
from sdgbench.orchestrator.report.formats.latex import latex
from sdgbench.orchestrator.report.formats.tex_text import escaped
from sdgbench.orchestrator.report.sweep_report import compose
from sdgbench.orchestrator.report.views.paper import paper_view
from sdgbench.orchestrator.training.events import Finished, Started
from tests.report.support import ON_GPU, compiled_article, grid, measurements, needs_latex, stored_table, table_with

ROWS = {"ERM": {"method": "erm"}, "CPerb": {"method": "cperb"}}
GRID = {"benchmark": "pacs", "source": "photo", "rows": ROWS, "grid": {"lr": [0.1], "lambda": [1, 5]}}
LAMBDA = {"lambda": r"$\lambda$"}


def made(sweep, **options):
    return table_with(make_plan([sweep], **options), measurements)


def stored(store, sweep):
    """For the further views, which read curves."""
    return stored_table(store, make_plan([sweep]), lambda run: [Started(ON_GPU), Finished(10, measurements(run))])


def test_the_caption_is_short_and_the_note_has_all_the_rest():
    sweep = {"title": "Ours vs. Theirs", "benchmark": "pacs", "rows": ROWS}
    display = paper_view(made(sweep, scale="small", overrides=["lr=0.5"], only=["seed=0"]))
    (caption,) = re.findall(r"\\caption{(.*)}", tex := latex(display))
    (note,) = re.findall(r"\\sloppy (.*)}", tex)
    assert caption.startswith("Ours vs. Theirs. Benchmark: PACS. Columns are source domains")
    assert len(caption) <= 210
    assert f"{caption} {note}" == escaped(f"Ours vs. Theirs. {display.caption} {display.notes}")
    assert all(fact in note for fact in ("Scale: small", "sample of at most", "Overrides: lr=0.5", "Incomplete"))


@pytest.mark.parametrize(("width", "kind", "parts"), [("column", "table", 2), ("page", "table*", 1)])
def test_the_width_decides_the_float_and_loses_no_cell(width, kind, parts):
    block = {"width": width, "add_columns": ["worst_target", "flops"], "difference_from": "ERM"}
    tex = latex(paper_view(made({"benchmark": "pacs", "rows": ROWS, "table": block})))
    headers = re.findall(r"\\toprule\nMethod & (.*) \\\\", tex)
    assert (tex.partition("[")[0], len(headers)) == (rf"\begin{{{kind}}}", parts)
    assert " & ".join(headers) == r"Art & Cartoon & Photo & Sketch & Avg & $\Delta$ & Worst & FLOPs (G)"
    assert r"Avg & $\Delta$" in headers[-1]


def test_each_axis_gets_a_column_and_its_latex():
    block = {"settings_as_columns": True, "latex": LAMBDA | {"CPerb": r"\sc Ours"}}
    table = made(GRID | {"rows": ROWS | {"EFDMix": {"cited": True}}, "table": block})
    assert [line[:3] for line in grid(table)] == [
        ["Method", "lr", "lambda"],
        *([row, "0.1", value] for row in ROWS for value in "15"),
        ["EFDMix", "-", "-"],
    ]
    assert r"Method & lr & {$\lambda$} & Photo \\" in (tex := latex(paper_view(table)))
    assert "\n\\sc Ours & 0.1 & 5 & " in tex


def test_a_settings_latex_serves_in_names_and_views(store):
    report = compose(stored(store, GRID | {"table": {"latex": LAMBDA | {"CPerb": r"\sc Ours"}}}))
    assert "\nERM, lr=0.1, {$\\lambda$}=5 & " in (tex := latex(report.display))
    assert "\n{\\sc Ours}, lr=0.1, {$\\lambda$}=1 & " in tex
    views = {view.view: latex(view) for view in report.views}
    assert r"row & {$\lambda$} & " in views["best"]
    assert "\n{$\\lambda$} & 1 & " in views["effects"]
    rows = {"lambda 5": {"lambda": 5}, "lambdas & co": {}}
    tex = latex(paper_view(made({"benchmark": "pacs", "method": "cperb", "rows": rows, "table": {"latex": LAMBDA}})))
    assert re.findall(r"\\\\\n(?:\\midrule\n)?(.+?) & \S*\d", tex) == [r"{$\lambda$} 5", r"lambdas \& co"]


def test_a_figure_sets_only_the_latex_that_it_can_and_other_text_stays_text():
    with styled():
        ax = (figure := Figure()).subplots()
        ax.barh([0, 1], [1, 2], label=r"$\oops$, lambda=1")
        ax.set_yticks([0, 1], ["lambda 5", r"$\oops$"])
        ax.set(xlabel="lr", ylabel="K")
        legend = ax.legend()
        finished(typeset(figure, LAMBDA | {"lr": r"$\mine$", "K": r"\textsc{k}"}), "", "")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lr", "K")
    assert legend.get_texts()[0].get_text() == r"\$\oops\$, $\lambda$=1"
    assert [text.get_text() for text in ax.get_yticklabels()] == [r"$\lambda$ 5", r"\$\oops\$"]


@needs_latex
def test_added_columns_and_a_grids_figure_fit_one_column_of_two(store, tmp_path):
    added = ["worst_target", "calibration_error", "parameters", "flops", "train_time"]
    main = {"name": "main", "title": "Results", "benchmark": "pacs", "rows": ROWS}
    swept = {"name": "grid", "title": "Sensitivity", "benchmark": "pacs", "source": "photo", "method": "cperb"}
    tables = [
        stored(store, main | {"table": {"width": "column", "add_columns": added}}),
        stored(
            store,
            swept
            | {"grid": {"lambda": [0.5, 1, 5]}, "figure": "lines"}
            | {"table": {"width": "column", "settings_as_columns": True, "latex": LAMBDA}},
        ),
    ]
    write_report(list(map(compose, tables)), [], tmp_path, "")
    figure = r"\begin{figure}[!ht]\includegraphics[width=\linewidth]{figures/%s}\caption{A grid.}\end{figure}"
    body = [r"\input{main}", figure % "grid", r"\newpage\input{grid}", figure % "grid/effects"]
    compiled_article(tmp_path, "\n".join([r"\pagestyle{empty}\noindent Text.", *body]), "twocolumn")

    boxes = subprocess.check_output(["pdftotext", "-bbox", "paper.pdf", "-"], cwd=tmp_path, text=True)
    (width,) = map(float, re.findall(r'<page width="([\d.]+)"', boxes))
    found = re.findall(r'xMin="(.+?)" yMin="(.+?)" xMax="(.+?)" yMax="(.+?)">(.+?)<', boxes)
    words = [(text, *map(float, box)) for *box, text in found]
    left = [text for text, _, _, end, _ in words if end < width / 2]
    assert len(left) + sum(start > width / 2 - 5 for _, start, *_ in words) == len(words)
    assert {"Avg", "Worst", "ECE", "Params", "FLOPs", "Time", "11.2", "λ"} <= set(left)
    assert "lambda" not in boxes
    # The numbers are over two thirds as tall as the text, and the first caption has at most three lines.
    heights = {text: bottom - top for text, _, top, _, bottom in words}
    assert min(heights["11.2"], heights["Cartoon"]) > 2 / 3 * heights["Text."]
    tops = {text: top for text, _, top, end, _ in sorted(words, key=lambda word: -word[2]) if end < width / 2}
    assert tops["Method"] - tops["Table"] < 4 * 12
