"""A sweep's `table` block and its quoted rows."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sdgbench
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.figures.canvas import short
from sdgbench.orchestrator.report.formats import frames
from sdgbench.orchestrator.report.formats.latex import latex
from sdgbench.orchestrator.report.formats.tex_text import escaped
from sdgbench.orchestrator.report.formats.text import markdown, plain, texts
from sdgbench.orchestrator.report.marginals import Grid
from sdgbench.orchestrator.report.views.best_settings import effects_view
from sdgbench.orchestrator.report.views.comparisons import compare
from sdgbench.orchestrator.report.views.paper import paper_view
from tests.report.support import grid, stored_table, unstored_table, words
from tests.support import record_launch

SWEEP = """\
benchmark: pacs
rows:
  Theirs: {cited: {from: "Their paper, Table 2", values: {Photo: 60.1, sketch: 98.125 ± 0.4}}}
  ERM: {method: erm}
  CPerb: {method: cperb}
"""
BLOCK = r"""table:
  columns: [Sketch, photo, Avg]
  decimals: 2
  error: sem
  difference_from: ERM
  rules_after: [Theirs]
  latex: {CPerb: 'CPerb~\cite{zhao}', Avg: '$\mu$', "Their paper, Table 2": '\cite{them}', Δ: Gain}
  caption: Ours, with 5% of $x$
"""
BY_SOURCE = {"art_painting": 60, "cartoon": 70, "photo": 40, "sketch": 30}


def score(run):
    """The seeds are 3 apart, so that their deviation is 3 and the standard error 1.732."""
    return BY_SOURCE[run.spec.source] + 3 * (run.spec.seed - 1) + 2.125001 * (run.spec.method.name == "cperb")


@pytest.fixture
def table_of(sweep_file):
    return lambda content, score=score: unstored_table(make_plan([sweep_file(content)]), score)


def test_every_key_changes_what_is_printed(table_of):
    table = table_of(SWEEP + BLOCK)
    assert grid(table) == [
        ["Method", "Sketch", "Photo", "Avg", "Δ"],
        ["Theirs", "98.13 ± 0.4†", "60.1†", "-", "-"],
        ["ERM", "30.00 ± 1.73", "40.00 ± 1.73", "50.00 ± 1.73", "-"],
        ["CPerb", "32.13 ± 1.73", "42.13 ± 1.73", "52.13 ± 1.73", "+2.13"],
    ]
    display = paper_view(table)
    tex = latex(display)
    assert r"Method & Sketch & Photo & $\mu$ & Gain \\" in tex
    assert "- & - \\\\\n\\midrule\nERM" in tex
    assert r"CPerb~\cite{zhao} & \textbf{32.13 $\pm$ 1.73}" in tex
    assert r"\caption{Ours, with 5\% of \$x\$}" in tex
    assert re.search(r"^% mine\. Benchmark: PACS.* standard error over 3 seeds", tex, re.MULTILINE)
    assert r"$^\dagger$ Cited from \cite{them}, not measured here" in tex
    for text in (tex, markdown(display), " ".join(plain(display).split())):
        assert "Avg also covers Art and Cartoon, which are not shown." in text
    assert "cite" not in markdown(display) + plain(display)
    assert grid(table_of(SWEEP + "table: {error: none, decimals: 0}"))[1:3] == [
        ["Theirs", "-", "-", "60†", "98†", "-"],
        ["ERM", "60", "70", "40", "30", "50"],
    ]


def test_a_difference_is_over_the_seeds_that_both_rows_have(table_of):
    def first_seed_only(run):
        return None if run.spec.method.name == "cperb" and run.spec.seed else score(run)

    table = table_of(SWEEP + BLOCK, first_seed_only)
    assert [line[-2:] for line in grid(table)[2:]] == [
        ["50.00 ± 1.73", "-"],
        ["49.13 (1/3 seeds)", "+2.13 (1/3 seeds)"],
    ]
    assert compare(table)[0].difference.mean == pytest.approx(2.125)


def test_ranks_follow_the_printed_digits(table_of):
    def close(run):
        return 50.01 + 0.02 * (run.spec.method.name == "cperb")

    for decimals, ranks in {1: [None, "best", "best"], 2: [None, "second", "best"]}.items():
        (panel,) = paper_view(table_of(f"{SWEEP}table: {{decimals: {decimals}}}", close)).panels
        assert [row[4].rank for row in panel.rows] == ranks


def test_a_quoted_number_is_never_a_measured_one(table_of):
    more = "  Others: {cited: {from: =Another, values: {Avg: 99}}}\n  EFDMix: {cited: true}\n"
    table = table_of(SWEEP + more)
    assert [line[-2:] for line in grid(table) if "†" in "".join(line)] == [
        ["98.1 ± 0.4†¹", "-"],
        ["-", "99†²"],
        [f"{table.rows['EFDMix']['Sketch'].place.published}†", "54.4†"],
    ]
    for note in ("† Cited from Table I of the CPerb", "†¹ Cited from Their paper, Table 2,", "†² Cited from =Another,"):
        assert note in words(table)
    assert {(each.cell.row, each.other.row) for each in compare(table)} == {("CPerb", "ERM")}
    cell = frames.cells_frame([table]).query("row == 'Theirs' and column == 'Sketch'").iloc[0]
    assert (cell.state, cell.published, cell.seeds, cell.cited_from) == ("cited", 98.125, 0, "Their paper, Table 2")
    assert frames.cells_frame([table]).query("state == 'cited'")["mean"].isna().all()
    assert ",'=Another" in frames.csv(table)


@pytest.mark.parametrize("typed", ["60.1", "60,1", "60.1 %", "'60.1'", "60.1±0", "60.1 +/- 0", "60,1\u00a0± 0,0"])
def test_a_number_is_read_as_people_type_it(sweep_file, typed):
    rows = f"  T:\n    cited:\n      From: x\n      Values:\n        art painting: {typed}\n"
    assert make_plan([sweep_file(SWEEP + rows)]).layouts[0].cells[-5].printed == 60.1


def test_a_caption_of_ones_own_leaves_the_scale_the_sample_and_the_recipe_visible(sweep_file):
    def visible(content, **options):
        plan = make_plan([sweep_file(f"benchmark: pacs\nmethod: erm\ntable: {{caption: Mine}}\n{content}")], **options)
        display = paper_view(unstored_table(plan, score))
        tex = "\n".join(line for line in latex(display).splitlines() if not line.startswith("%"))
        return display.text_below, tex

    for text in visible("steps: 4", scale="small", overrides=["lr=0.5"]):
        for fact in ("Scale: small", "sample of at most 500 images", "recipe: steps=4", "Overrides: lr=0.5"):
            assert fact in text
        assert "Backbone" not in text
    assert visible("")[0] == "Mine"


def test_no_style_removes_a_mark(store, sweep_file):
    content = SWEEP.replace("CPerb: {method: cperb}", "PDEN: {method: pden}") + (
        r"table: {columns: Photo, error: none, caption: Mine, latex: {PDEN: '\color{white}', caption: 'Mine $x$'}}"
    )
    plan = make_plan([sweep_file(content)], seeds=2, only=["source=photo", "seed=0"])
    display = paper_view(stored_table(store, plan, score, rule="oracle"))
    tex = "\n".join(line for line in latex(display).splitlines() if not line.startswith("%"))
    assert r"{\color{white}}$^\ddagger$ & " in tex
    assert r"\caption{Mine $x$}" in tex
    for text in (tex, markdown(display).partition("<!--")[0], " ".join(plain(display).split())):
        for mark in (
            "Selection: oracle",
            "Incomplete: 8 of 10",
            "(1/2 seeds)",
            "Unofficial settings",
            "Cited from Their",
        ):
            assert mark in text


def test_an_edit_of_the_block_trains_nothing_and_is_shown_at_once(store, sweep_file):
    plan = make_plan([sweep_file(SWEEP)], seeds=1, overrides=["lr=0.5"], only=["source=photo"])
    record_launch(store, plan, score)
    path = sweep_file(SWEEP + BLOCK)
    again = make_plan([path], seeds=1, overrides=["lr=0.5"], only=["source=photo"])
    assert [run.spec.id for run in again.runs] == [run.spec.id for run in plan.runs]
    assert replace(again.layouts[0], style=plan.layouts[0].style) == plan.layouts[0]
    for name in ("mine", path):
        report = sdgbench.report(name, store=store.folder)
        assert re.search(r"CPerb +missing +39\.13", report.text)
        assert not report.messages

    sweep_file(SWEEP + BLOCK.replace("photo", "fotto"))
    with pytest.raises(InputError, match="line 7: unknown column 'fotto'"):
        sdgbench.report("mine", store=store.folder)
    sweep_file(SWEEP.replace("60.1", "61.0") + BLOCK)
    for name in ("mine", path):
        assert "61.0†" in sdgbench.report(name, store=store.folder).text


def test_a_grids_effects_keep_the_marks_and_follow_the_decimals():
    rows = {"ERM": {"method": "erm"}, "Tent": {"method": "erm", "scoring.adapt": "tent"}}
    plan = make_plan([{"benchmark": "demo", "grid": {"lr": [0.1, 0.2]}, "rows": rows, "table": {"decimals": 2}}])
    display = effects_view(Grid(unstored_table(plan, lambda run: 100 * run.spec.recipe.settings["lr"])))
    assert [line[1:4] for line in texts(display.panels[0])[1:]] == [
        ["ERM", "15.00", "+0.00"],
        ["Tent¶", "15.00", "+0.00"],
        ["0.1", "10.00", "-5.00"],
        ["0.2", "20.00", "+5.00"],
    ]
    assert display.notes.startswith("¶ Saw unlabelled images")
    assert short("x" * 50 + "§¶") == "x" * 39 + "…§¶"


def test_a_grids_row_stands_for_its_lines(table_of):
    block = r"table: {rules_after: ERM, difference_from: 'ERM, lr=0.1', columns: Photo, latex: {ERM: '\sc Erm'}}"
    tex = latex(paper_view(table_of(f"{SWEEP}grid: {{lr: [0.1, 0.2]}}\n{block}")))
    assert "{\\sc Erm}, lr=0.2 & 40.0 $\\pm$ 3.0 & +0.0 \\\\\n\\midrule\nCPerb, lr=0.1" in tex


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("table: {decimal: 2}", "line 6: unknown key of `table` 'decimal'. Did you mean 'decimals'?"),
        ("table: {decimals: 99}", "decimals cannot be '99'"),
        ("table: {error: ci}", "Choose from: std, sem, domainbed, none"),
        ("table: {columns: [Photo, photo]}", "different columns"),
        ("table: {columns: []}", "different columns"),
        ("table: {caption: Ours, at last}", "text with a comma needs quotes"),
        ("table: {rules_after: [EMR]}", "Did you mean 'ERM'?"),
        ("table: {difference_from: Theirs}", "only between measured rows"),
        ("table: {difference_from: ERM}\ngrid: {lr: [1, 2]}", "Name one, such as 'ERM, lr=1'"),
        ("table: {latex: {ERN: x}}", "unknown row, column or source 'ERN'"),
        ("table: {latex: {ERM: 'top 5%'}}", r"a bare %. Write \%."),
        ("table: {latex: {ERM: 'a & b'}}", "a bare &"),
        (r"table: {latex: {ERM: 'a \\ b'}}", "would end its line"),
        (r"table: {latex: {ERM: '}\phantom{'}}", "brace without its partner"),
        ("table: {latex: {ERM: '$x'}}", "$ without its partner"),
        (r'table: {latex: {ERM: "\textbf{x}"}}', "Use single quotes"),
        ("table: [Photo]", "table must be a mapping"),
        ("  T: {cited: {values: {Photo: 1}}}", "line 6: quoted numbers need their source"),
        ("  T: {cited: {from: x, values: {Photo: 60,1}}}", "a comma ends a value"),
        ("  T: {cited: {from: x, values: {Photo: nan}}}", "Photo cannot be 'nan'"),
        ("  T: {cited: {from: x, values: {Photo: 1, photo: 2}}}", "'Photo' is repeated"),
        ("  T: {cited: {from: x, values: {Foto: 1}}}", "Did you mean 'Photo'?"),
        ("  T: {lr: 1, cited: {from: x, values: {Photo: 1}}}", "takes no settings"),
        ("  T: {cited: true}", "To quote another paper"),
    ],
)
def test_a_fault_is_refused_by_the_plan(sweep_file, lines, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make_plan([sweep_file(SWEEP + lines)], seeds=1)


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("\N{SCRIPT SMALL L}₂ norm", r"$\ell_2$ norm"),
        ("10⁻³", "10$^{- 3}$"),
        ("x²†", r"x$^{2 \dagger}$"),
        ("λ₁²₃", r"$\lambda_1^2{}_3$"),
        (
            "∇\N{MATHEMATICAL SCRIPT CAPITAL D} ∈ \N{DOUBLE-STRUCK CAPITAL R}ⁿ",
            r"$\nabla \mathcal{D}$ $\in$ $\mathbb{R}^n$",
        ),
        ("½ \N{LATIN SMALL LIGATURE FI}t", r"$\frac{1}{2}$ fit"),
    ],
)
def test_unicode_maths_becomes_latexs(text, source):
    assert escaped(text) == source


@given(st.lists(st.integers(0, 0x2300) | st.integers(0x1D400, 0x1D7FF), min_size=20))
def test_any_text_is_ascii_with_closed_formulas(codes):
    source = re.sub(r"\\.", "", escaped("".join(map(chr, codes))))
    assert source.isascii()
    assert source.count("$") % 2 == 0
    assert source.count("{") == source.count("}")
