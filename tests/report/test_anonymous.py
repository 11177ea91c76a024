"""No file of a report says where its author keeps things."""

import pandas as pd
import pytest
import safetensors.torch
import torch

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.anonymous import without_paths
from sdgbench.orchestrator.training.events import Failed
from tests.support import in_process, record_launch


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("{here}/mine.py, line 3: no such key", "mine.py, line 3: no such key"),
        ("--store '{here}/a b/store' --data DIR", "--store 'a b/store' --data DIR"),
        ("weights={there}/net.pt.", "weights=.../net.pt."),
        ("(weights /home/alice/net.pt)", "(weights .../net.pt)"),
        ("sqlite:////home/alice/mlflow.db", "sqlite:///.../mlflow.db"),
        ("/home/alice/a/last.pt+/home/alice/b/last.pt", ".../a/last.pt+.../b/last.pt"),
        *((text, text) for text in ["w/o 1/3 A /B", "https://host/a/b", "hf-hub:timm/net", "a / b / c", "../a/b"]),
    ],
)
def test_a_path_is_shortened_and_other_text_is_not(tmp_path, monkeypatch, text, shown):
    here, there = tmp_path / "project", tmp_path / "Smith, Alice"
    for folder in (here, there):
        folder.mkdir()
    monkeypatch.chdir(here)
    assert without_paths(text.format(here=here, there=there)) == shown


def test_no_file_of_a_report_has_an_absolute_path(store, tmp_path, sweep_file):
    files = [tmp_path / "alice" / name / "net.safetensors" for name in ("one", "two")]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True)
        safetensors.torch.save_file({"conv1.weight": torch.full((1,), number)}, file)
    rows = {str(file): {"weights": str(file)} for file in files}
    path = sweep_file(f"benchmark: pacs\nsource: photo\nmethod: erm\ngrid: {{lr: [1, 2]}}\nrows: {rows}")
    error = Failed(f"{tmp_path}/alice/gain.py, line 7: no key", "")
    plan = make_plan([path], seeds=2)
    record_launch(store, plan, lambda run: error if run.spec.seed else 50)
    record_launch(
        store, make_plan(["table-01"], seeds=1, only=["row=ERM"], overrides=[f"weights={files[0]}"]), lambda run: 50
    )
    (tmp_path / "paper").mkdir()
    in_process("report", "mine", "table-01", "--store", store.folder, "--out", ".", cwd=tmp_path / "paper", status=0)

    written = {
        file.relative_to(tmp_path / "paper").as_posix(): (
            pd.read_parquet(file).to_csv() if file.suffix == ".parquet" else file.read_text(errors="replace")
        )
        for file in (tmp_path / "paper").rglob("*.*")
    }
    assert [name for name, text in written.items() if "alice" in text or tmp_path.parent.name in text] == []
    assert {"mine.tex", "mine.csv", "index.html", "runs.parquet", "figures/mine/effects.pdf"} <= written.keys()
    for words in (".../one/net.safetensors, lr=1", ".../gain.py, line 7", "run .../mine.yaml", "--store .../store"):
        assert words in written["mine.md"]
