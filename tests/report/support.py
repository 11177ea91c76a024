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
    """The text of the PDF. Nothing may be wider or taller than its page."""
    inputs = "\n".join(rf"\input{{{file.relative_to(folder)}}}\clearpage" for file in files)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx,amssymb,multirow}"
    (folder / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{inputs}\n\\end{{document}}\n")
    line = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall(r"Float too large.*|Overfull .*|multiply.defined", done.stdout)
    return subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=folder, text=True)
