"""Tables from stored or made-up results, and the programs that read a report."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from sdgbench.orchestrator.report.formats.text import texts
from sdgbench.orchestrator.report.model_selection import Results
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.paper import paper_view
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.records import RunRecord, read_records
from tests.support import record_launch

ON_GPU = {"precision": "float32", "hardware.device": "cuda", "hardware.processor": "Some GPU"}

needs_latex = pytest.mark.skipif(
    not shutil.which("pdflatex") or not shutil.which("pdftotext"), reason="needs pdflatex and pdftotext"
)


def stored_table(store, plan, outcome, rule="last", **options):
    (layout,) = record_launch(store, plan, outcome, **options)
    return Table(Results(layout, read_records(store), store), rule)


def unstored_table(plan, score):
    """For many tables at little cost. `score` gives one value for all of a run's targets, or None for no result."""
    records = {
        run.spec.id: RunRecord(
            run.spec.id, "", "", "finished", run.spec, {e.key: value for e in run.evaluations}, {"step": "1"}
        )
        for run in plan.runs
        if (value := score(run)) is not None
    }
    return Table(Results(plan.layouts[0], records, Store(Path("no-store"))))


def grid(table, panel=0):
    return texts(paper_view(table, marks=False).panels[panel])


def words(table):
    display = paper_view(table)
    return f"{display.caption} {display.notes}"


def compiled(folder, files):
    return compiled_article(folder, "\n".join(rf"\input{{{file.relative_to(folder)}}}\clearpage" for file in files))


def compiled_article(folder, body, options=""):
    """The text of the PDF. Nothing may be wider or taller than its page."""
    preamble = rf"\documentclass[{options}]{{article}}\usepackage{{booktabs,graphicx,amssymb,multirow}}"
    (folder / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\n\\end{{document}}\n")
    line = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall(r"Float too large.*|Overfull .*|multiply.defined", done.stdout)
    return subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder, text=True)


def measurements(run):
    """All that a real run stores for `add_columns`. A run's targets are 10 apart, and its seeds 1."""
    is_ours, seed = run.spec.method.name == "cperb", run.spec.seed
    start = 30 + seed + is_ours * run.spec.parameters().get("lambda", 0)
    metrics = {"speed/parameters": 11_180_103, "speed/flops_per_image": 3.63e9}
    metrics["speed/train_seconds"] = 60 * (2 + seed) * (3 if is_ours else 1)
    metrics |= {each.key: 80 + start / 10 for each in run.evaluations if each.is_of_sources}
    for number, each in enumerate(each for each in run.evaluations if not each.is_of_sources):
        metrics[each.key] = start + 10 * number
        metrics[each._replace(metric="calibration-error").key] = 4 + number + seed + 2 * is_ours
    return metrics


def table_with(plan, metrics):
    """As `unstored_table`, from each run's metrics."""
    tags = ON_GPU | {"step": "1"}
    records = {
        run.spec.id: RunRecord(run.spec.id, "", "", "finished", run.spec, metrics(run), tags) for run in plan.runs
    }
    return Table(Results(plan.layouts[0], records, Store(Path("no-store"))))
