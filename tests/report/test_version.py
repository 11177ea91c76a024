"""Every file of a report says which sdgbench made it."""

import pandas as pd

import sdgbench
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.support import version
from tests.support import record_launch


def test_every_file_has_the_version_and_the_commit(store, tmp_path, monkeypatch):
    monkeypatch.setattr(version, "commit", lambda: "3f2a91")
    sweep = {"name": "grid", "benchmark": "demo", "method": "erm", "seeds": 1, "grid": {"lr": [0.1, 0.2]}}
    record_launch(store, make_plan([sweep]), lambda run: 50)
    sdgbench.report("grid", store=store.folder, out=tmp_path / "out")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".html", ".md", ".tex", ".csv", ".parquet", ".pdf", ".png", ".txt"}
    expected = f"{version.VERSION} (commit 3f2a91)"
    for path in files:
        if path.suffix == ".parquet":
            assert pd.read_parquet(path).attrs == {"sdgbench": expected}
        else:
            assert expected.encode() in path.read_bytes().replace(b"\\", b""), path  # a PDF escapes brackets
    assert set(pd.read_parquet(tmp_path / "out/runs.parquet")["commit"]) == {"3f2a91"}
