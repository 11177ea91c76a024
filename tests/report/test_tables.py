import csv
import io

import pandas as pd
import pytest

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.files import write_report
from sdgbench.orchestrator.report.formats import frames
from sdgbench.orchestrator.report.formats.latex import latex
from sdgbench.orchestrator.report.formats.text import markdown
from sdgbench.orchestrator.report.sweep_report import compose
from sdgbench.orchestrator.report.views.paper import paper_view
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Diverged, Failed, Finished
from tests.report.support import grid, stored_table, words
from tests.support import PAIR, record_launch

PAPER_ERM = {"art_painting": 68.6, "cartoon": 70.2, "photo": 40.5, "sketch": 36.0}


def row(table, name):
    return next(texts[1:] for texts in grid(table) if texts[0] == name)


def test_a_cell_is_the_mean_over_targets_and_then_over_seeds(store):
    def outcome(run):
        middle = PAPER_ERM[run.spec.source] + [-2, 0, 2][run.spec.seed]
        targets = [domain for domain in PAPER_ERM if domain != run.spec.source]
        scores = {f"accuracy/{name}": middle + off for name, off in zip(targets, [-10, 4, 6], strict=True)}
        return Finished(10, scores | {"accuracy/source_val": 99.0})

    made = stored_table(store, make_plan([PAIR], only=["row=ERM"]), outcome)
    assert grid(made) == [
        ["Method", "Art", "Cartoon", "Photo", "Sketch", "Avg"],
        ["ERM", "68.6 ± 2.0", "70.2 ± 2.0", "40.5 ± 2.0", "36.0 ± 2.0", "53.8 ± 2.0"],
        ["CPerb", *["missing"] * 5],
    ]
    assert [len(cell.run_ids) for cell in made.cells] == [3, 3, 3, 3, 12] + [0] * 5
    assert (made.cells[-1].mean, made.cells[-1].place.published) == (None, 72.1)
    for fact in ("Scale: paper", "3 seeds", "last step", "5 of 10 cells are missing"):
        assert fact in words(made)


def test_gaps_and_divergence_never_give_a_plain_mean(store):
    def outcome(run):
        return {
            ("erm", "photo", 1): Failed("boom", ""),
            ("erm", "sketch", 0): Finished(10, {"accuracy/photo": 90.0}),
            ("cperb", "photo", 0): Diverged(3),
            ("cperb", "sketch", 0): Diverged(3),
            ("cperb", "sketch", 1): Diverged(3),
        }.get((run.spec.method.name, run.spec.source, run.spec.seed), 50)

    made = stored_table(store, make_plan([PAIR], seeds=2), outcome)
    assert row(made, "ERM") == ["50.0 ± 0.0", "50.0 ± 0.0", "50.0 (1/2 seeds)", "50.0 (1/2 seeds)", "missing"]
    assert row(made, "CPerb")[2:] == ["N/A (1/2 diverged)", "N/A", "N/A"]
    assert all((cell.mean is None) == (cell.state != "measured") for cell in made.cells)
    assert "2 of 10 cells lack some seeds" in words(made)


def test_cited_and_impossible_cells_say_what_they_are(store, sweep_file, tmp_path):
    path = sweep_file("""
        benchmark: pacs
        method: cperb
        source: [photo, sketch]
        rows:
          Ours: {}
          Nine: {split: p9-equal, position: layer4}
          CADA: {cited: true}
    """)
    made = stored_table(store, make_plan([path], scale="small", seeds=1), lambda run: 40)
    assert grid(made)[1:] == [
        ["Ours", "40.0", "40.0", "40.0"],
        ["Nine", *["not applicable"] * 3],
        ["CADA", "56.6†", "61.6†", "no cited value"],  # the paper's average is over four sources
    ]
    assert "Cited from Table I" in words(made)
    assert "2 of the 4 sources" in words(made)

    write_report([compose(made)], read_records(store).values(), tmp_path / "out", "")
    cells = pd.read_parquet(tmp_path / "out/cells.parquet")
    assert cells["state"].tolist() == ["measured"] * 3 + ["not-applicable"] * 3 + ["cited"] * 3
    assert cells["mean"].notna().tolist() == [True] * 3 + [False] * 6
    assert cells.loc[6, ["table", "row", "column", "scale", "published"]].tolist() == [
        "mine",
        "CADA",
        "Photo",
        "small",
        56.6,
    ]
    runs = pd.read_parquet(tmp_path / "out/runs.parquet").set_index("id").loc[cells.loc[2, "run_ids"]]
    assert runs[["source", "seed", "split", "lambda", "position", "lr"]].to_numpy().tolist() == [
        [source, 0, "p2-ud-random", 5, "layer2", 0.004] for source in ("photo", "sketch")
    ]


def test_the_caption_flags_overrides_mixed_precision_and_odd_data(store):
    store.pin_data("pacs", {"photo": PinnedDomain({}, ["A 90/10 split."])})
    options = {"seeds": 1, "overrides": ["LR=1e-2"]}
    record_launch(store, make_plan([PAIR], only=["row=ERM", "source=photo"], **options), lambda run: 1, "bf16")
    made = stored_table(store, make_plan([PAIR], only=["row=CPerb", "source=photo"], **options), lambda run: 2)
    for fact in ("Overrides: lr=0.01.", "bf16 and float32", "A 90/10 split."):
        assert fact in words(made)


def test_the_caption_says_where_a_file_leaves_the_recipe_and_which_rows_coincide(sweep_file):
    path = sweep_file("""
        benchmark: pacs
        method: cperb
        steps: 3
        rows:
          Ours: {}
          Twin: {lambda: 5}
          Scratch: {weights: none}
          Quick: {eval_images: 32, lambda: 1}
    """)
    description = make_plan([path]).layouts[0].description
    for fact in [
        "has its own recipe: steps=3.",
        "(no pretrained weights) for Scratch.",
        "(weights microsoft/resnet-18) for Ours; Twin; Quick.",
        "at most 32 images of each test set for Quick.",
        "The same runs stand behind Ours; Twin.",
    ]:
        assert fact in description


@pytest.mark.parametrize(
    ("name", "in_markdown", "in_latex", "in_csv"),
    [
        ("=1+1 | <b>*", r"=1+1 \| &lt;b&gt;\*", r"=1+1 \textbar{} \textless{}b\textgreater{}{*}", "'=1+1 | <b>*"),
        (r"[5%] a_b & \x", r"\[5%\] a\_b &amp; \\x", r"{[}5\%{]} a\_b \& \textbackslash{}x", r"[5%] a_b & \x"),
    ],
)
def test_a_users_row_name_stays_text(store, sweep_file, name, in_markdown, in_latex, in_csv):
    path = sweep_file(f"benchmark: pacs\nmethod: erm\nsource: photo\nrows:\n  '{name}': {{}}")
    made = stored_table(store, make_plan([path], seeds=2), lambda run: 40 + 2 * run.spec.seed)
    assert f"| {in_markdown} | 41.0 ± 1.4 |" in markdown(paper_view(made))
    assert f"\n{in_latex} & 41.0 $\\pm$ 1.4 \\\\\n" in latex(paper_view(made))
    (line,) = csv.DictReader(io.StringIO(frames.csv(made)))
    assert (line["row"], line["mean"], line["seeds"]) == (in_csv, "41.0", "2")


def test_adaptations_and_departures_from_the_recipe_are_marked(store, sweep_file):
    path = sweep_file("benchmark: pacs\nsource: photo\nrows:\n  ERM: {method: erm}\n  PDEN: {method: pden}")
    made = stored_table(store, make_plan([path], seeds=1), lambda run: 40)
    assert grid(made)[1:] == [["ERM", "40.0"], ["PDEN‡", "40.0"]]
    assert "‡ Unofficial settings" in words(made)
    assert "PDEN: adds its expansion stages" in words(made)
    assert r"PDEN$^\ddagger$ & \textbf{40.0}" in latex(paper_view(made))
    assert frames.cells_frame([made])[["row", "adaptation"]].to_numpy().tolist() == [["ERM", False], ["PDEN", True]]


def test_each_corruption_at_level_5_stands_in_its_groups_panel(store):
    scores = {"accuracy/corrupted/shot_noise/5": 12.0, "accuracy/corrupted/shot_noise/4": 34.0}
    made = stored_table(store, make_plan(["pden-cifar"], seeds=1, only=["row=ERM"]), lambda run: Finished(10, scores))
    assert sum(len(panel.headings) - 1 for panel in paper_view(made).panels) == 6 + 19
    assert grid(made, 1)[:2] == [
        ["CIFAR10-C Level 5, noise", "gaussian noise", "shot noise", "impulse noise"],
        ["ERM", "missing", "12.0", "missing"],
    ]
    assert latex(paper_view(made)).count(r"\toprule") == markdown(paper_view(made)).count("| ERM ") == 6


def test_a_row_with_a_stage_reads_that_stage(store):
    scores = {"accuracy/svhn": 99.0} | {f"stage_{k}/accuracy/svhn": 30.0 + k for k in range(1, 21)}
    plan = make_plan(["pden-sensitivity"], seeds=1, only=["row=K=3"])
    made = stored_table(store, plan, lambda run: Finished(10, scores))
    assert [row(made, name)[0] for name in ("K=3", "K=20", "w_adv=0.1", "w_adv=0.2")] == [
        "33.0",
        "50.0",
        "99.0",
        "missing",
    ]
