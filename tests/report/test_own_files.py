"""A report replaces an earlier report's files, and no others."""

import pytest

import sdgbench
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.own_files import is_users
from tests.support import record_launch

SWEEP = {"name": "main", "benchmark": "demo", "method": "erm", "seeds": 1}
UNSIGNED = b"\\begin{table}[htbp]\n\\centering\n"


def report(store, out, **more):
    record_launch(store, make_plan([SWEEP | more]), lambda run: 50)
    sdgbench.report(SWEEP | more, store=store.folder, out=out)


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture
def paper(tmp_path):
    (tmp_path / "paper" / "figures").mkdir(parents=True)
    return tmp_path / "paper"


@pytest.mark.parametrize("name", ["main.tex", "main.csv", "index.html", "runs.parquet"])
def test_a_users_file_of_the_same_name_is_not_overwritten(store, paper, name):
    text = b"A pasted table.\n% Made by sdgbench 0.2.0\n\\end{document}\n"
    (paper / name).write_bytes(text)
    with pytest.raises(sdgbench.InputError, match=f"would overwrite {name} "):
        report(store, paper)
    assert files(paper) == {name: text}


def test_a_users_figure_is_not_removed_and_an_unsigned_report_is_replaced(store, paper):
    for name in ("figures/main.pdf", "main.tex", "main.md", "main.csv"):
        (paper / name).write_bytes(UNSIGNED)
    report(store, paper)
    assert [name for name, content in files(paper).items() if content == UNSIGNED] == ["figures/main.pdf"]


def test_a_paper_with_notes_beside_it_is_no_unsigned_report(store, paper):
    for name in ("main.tex", "main.md", "main.csv"):
        (paper / name).write_bytes(b"\\documentclass{article}\n" + UNSIGNED)
    with pytest.raises(sdgbench.InputError, match="would overwrite"):
        report(store, paper)


def test_a_reports_file_is_known_without_the_others(store, paper, tmp_path):
    report(store, paper, grid={"lr": [0.1, 0.2]})
    signed = {name: content for name, content in files(paper).items() if not name.endswith(".parquet")}
    assert {name.rpartition(".")[2] for name in signed} == {"html", "md", "tex", "csv", "pdf", "png", "txt"}
    for number, (name, content) in enumerate(signed.items()):
        (alone := tmp_path / f"{number}.{name.rpartition('.')[2]}").write_bytes(content)
        assert not is_users(alone), name
