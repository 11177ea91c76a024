"""Runs whose scores are the paper's give the paper's tables back."""

import csv
import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from sdgbench import sweeps
from sdgbench.orchestrator.benchmarks.cifar import CIFAR10
from sdgbench.orchestrator.data.corruptions import ALL
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.formats.text import texts
from sdgbench.orchestrator.report.views.published import published_view
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain
from sdgbench.orchestrator.training.events import Diverged, Finished
from tests.report.support import compiled, needs_latex, stored_table, unstored_table
from tests.support import PAIR, in_process, record_launch

NUMERALS = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"]
with Path(sweeps.__file__).with_name("published.csv").open() as file:
    PRINTED = {
        (f"table-{NUMERALS.index(line['table']) + 1:02}", line["row"], line["column"]): line["value"]
        for line in csv.DictReader(file)
    }


def as_printed(run):
    """Scores of single targets or corruptions, from which every mean is left to sdgbench."""
    sweep, row = run.rows[0]
    cells = {column: value for (*place, column), value in PRINTED.items() if place == [sweep, row]}
    if "N/A" in cells.values():
        return Diverged(1)
    cells = {column.lower(): float(value) for column, value in cells.items()}
    benchmark, source, targets = run.spec.benchmark.name, run.spec.source, [e.domain for e in run.evaluations]
    if benchmark.startswith("cifar"):
        sets = {f"{c}/{s}": cells[f"{benchmark}-c level {s}"] + i - 9 for i, c in enumerate(ALL) for s in range(1, 6)}
        scores = CIFAR10().score("corrupted", sets, SimpleNamespace(accuracy=lambda value: value))
    elif benchmark == "reid":
        scores = {f"{m}/{targets[0]}": cells[f"{source}->{targets[0]} {m.lower()}"] for m in ("mAP", "R1", "R5", "R10")}
    elif benchmark == "imagenet":
        scores = {f"accuracy/{name}": cells[name] for name in ("imagenet", "imagenet-a")}
        scores |= {"mCE/imagenet-c": cells["imagenet-c mce"], "accuracy/stylized": cells["stylized-imagenet"]}
    elif benchmark == "domainnet":
        scores = {f"accuracy/{name}": cells[name] for name in targets[1:]}
    else:
        (mean,) = [value for column, value in cells.items() if column[:3] == source[:3]] or cells.values()
        scores = {f"accuracy/{name}": mean + off for name, off in zip(targets[1:], [-7, 3, 4], strict=True)}
    return Finished(1, scores)


@pytest.fixture(scope="module")
def report(empty_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    record_launch(
        Store(shutil.copytree(empty_store, folder / "sdgbench-store")), make_plan(["paper"], seeds=1), as_printed
    )
    in_process("report", cwd=folder, status=0)
    return folder / "sdgbench-report"


@pytest.mark.slow
def test_every_printed_number_comes_back(report):
    cells = pd.read_parquet(report / "cells.parquet").set_index(["table", "row", "column"])
    assert len(PRINTED) == 546
    for place, printed in PRINTED.items():
        cell = cells.loc[place]
        if printed == "N/A":
            assert cell["state"] == "diverged"
        elif cell["state"] == "cited":
            assert (cell["published"], pd.isna(cell["mean"])) == (float(printed), True)
        else:
            assert cell["mean"] == pytest.approx(float(printed), abs=0.1 if place[2].endswith("Avg") else 1e-9), place
    assert "To fill it" not in "".join(path.read_text() for path in report.glob("*.md"))


@pytest.mark.parametrize(
    ("table", "fragment"),
    [
        ("table-01", r"CPerb & \textbf{81.7} & \textbf{81.4} & \underline{62.8} & "),
        ("table-01", "CADA & 76.3$^\\dagger$ & 79.1$^\\dagger$"),
        ("table-02", r"\multicolumn{4}{c}{Component}"),
        ("table-02", "\n$\\checkmark$ & - & $\\checkmark$ & $\\checkmark$ & 80.0 & "),
        ("table-03", r"\multicolumn{6}{c}{CIFAR10-C} & \multicolumn{6}{c}{CIFAR100-C}"),
        ("table-05", "P9-random & N/A & N/A & N/A & N/A & N/A"),
        ("table-07", r"\multicolumn{4}{c}{Market1501 $\rightarrow$ GRID}"),
        ("table-08", r"ImageNet-C mCE $\downarrow$ & ImageNet-A $\uparrow$"),
        ("table-08", r"CPerb & \textbf{68.2} {\scriptsize $\downarrow$6.6} & \textbf{6.4} {\scriptsize $\uparrow$3.3}"),
        ("table-08", r"AdvProp & \underline{69.7}"),
        ("targets/table-12", r" & Photo & 33.5 & 43.5 & - & 44.5 & 40.5 \\"),
        ("published/table-08", "No verdict, since the two are not comparable: the paper gives no recipe"),
        ("published/table-05", "P9-random & Published & N/A"),
    ],
)
@pytest.mark.slow
def test_tables_have_the_papers_shape(report, table, fragment):
    assert fragment in (report / f"{table}.tex").read_text()


@pytest.mark.slow
def test_a_cited_number_is_never_ranked(report):
    lines = {
        line.split("|")[1].strip(): line for line in (report / "table-01.md").read_text().splitlines() if "|" in line
    }
    assert all("**" not in lines[row] and "<ins>" not in lines[row] for row in ("CADA", "FACT-DE", "MSAM+RSW"))
    assert sum(line.count("**") for line in lines.values()) == 2 * 5


@needs_latex
@pytest.mark.slow
def test_full_tables_compile_and_fit_the_page(report):
    text = compiled(report, sorted(report.rglob("table-*.tex")))
    assert "Robustness at large scale" in text
    assert "72.1" in text


@needs_latex
def test_empty_tables_compile_and_say_how_to_fill_them(store, command, tmp_path):
    further = ["pden-cifar", "pden-digits", "pden-synthia", "pden-sensitivity", "full-grid"]
    assert command("report", "paper", "--store", store.folder).returncode == 0
    out = tmp_path / "sdgbench-report"
    assert len(list(out.glob("*.tex"))) == 12
    assert command("report", *further, "--store", store.folder).returncode == 0
    text = compiled(out, sorted(out.rglob("*.tex")))
    assert text.count("position=layer4") == 48
    filling = "sdgbench run table-07 --scale paper --seeds 5 --store store --data DIR"
    assert all(filling in (out / f"table-07.{suffix}").read_text() for suffix in ("md", "tex"))


def test_a_bare_report_has_only_the_shipped_tables_with_a_stored_run(store, command, tmp_path):
    empty = command("report", "--store", store.folder)
    assert (empty.returncode, "No table has a stored run" in empty.stderr) == (0, True), empty.stderr
    record_launch(store, make_plan([PAIR], seeds=1, only=["source=photo", "row=ERM"]), lambda run: 50)
    assert command("report", "--store", store.folder).returncode == 0
    written = {path.stem for path in (tmp_path / "sdgbench-report").glob("*.tex")}
    # The tables on PACS with ResNet-18 that have ERM as a row.
    assert written == {"pair", "table-01", "table-02", "table-04", "table-12"}


def verdicts(table):
    display = published_view(table)
    return [row[2:] for row in texts(display.panels[0]) if row[1] == "Verdict"], display.caption


def test_a_verdict_follows_the_prediction_interval():
    # A deviation of 1 over three seeds gives 4.303 * sqrt(4/3) = 4.97 either way, and rounding 0.05 more.
    erm = {"art_painting": 68.6 + 5.0, "cartoon": 70.2 + 5.1, "photo": 40.5 - 5.1, "sketch": 36.0 - 5.0}
    table = unstored_table(make_plan([PAIR], only=["row=ERM"]), lambda run: erm[run.spec.source] + run.spec.seed - 1)
    assert verdicts(table)[0][0] == ["agrees", "higher", "lower", "agrees", "agrees"]
    assert texts(published_view(table).panels[0])[3][2:] == ["+5.0", "+5.1", "-5.1", "-5.0", "+0.0"]
    assert (
        verdicts(unstored_table(make_plan([PAIR], seeds=2), lambda run: run.spec.seed))[0][1] == ["too few seeds"] * 5
    )


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"scale": "small"}, "ours are at small scale"),
        ({"scale": "medium"}, "ours are at medium scale"),
        ({"overrides": ["lr=0.1"]}, "not the runs and scores of the published recipe"),
        ({"overrides": ["eval_images=10"]}, "not the runs and scores of the published recipe"),
    ],
)
def test_no_verdict_without_the_published_recipe(options, reason):
    lines, caption = verdicts(unstored_table(make_plan([PAIR], **options), lambda run: 50 + run.spec.seed))
    assert (lines, reason in caption) == ([], True)


def test_no_verdict_for_a_changed_row_or_on_other_data(store):
    lines, _ = verdicts(unstored_table(make_plan([PAIR], overrides=["lambda=1"]), lambda run: 1 + run.spec.seed))
    assert lines == [["lower"] * 5, ["other recipe"] * 5]
    store.pin_data("pacs", {"photo": PinnedDomain({}, ["A 90/10 split."])})
    table = stored_table(store, make_plan([PAIR], seeds=1, only=["source=photo"]), lambda run: 50)
    assert "not the official data" in verdicts(table)[1]
