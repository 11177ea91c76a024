"""The quickstart's commands, as its page has them but shortened by further options."""

import re
import shlex
import subprocess
import tomllib
import urllib.request

import pandas as pd
import pytest

from tests.support import LOCAL, free_port, sdgbench, started, wait_for
from tests.test_docs import ROOT, blocks, page_text

ONE_SEED = ("--seeds", 1, "--only", "source=photo", *LOCAL)
TINY = [f"--set={setting}" for setting in ("image_size=32", "batch_size=4", "steps=2", "evaluations=1", "weights=none")]


def test_the_extras_are_those_of_the_package():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r"^\| `(\w+)` \|", page_text("quickstart"), re.MULTILINE)) == set(extras) - {"dev"}


def home_page_of_the_ui(words, folder):
    with started(*words, "--port", free_port(), cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        address = next(filter(None, (re.search(r"http://127\.0\.0\.1:\S+", line) for line in server.stderr)))[0]
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())

        def page():
            try:
                with browser.open(address) as reply:
                    return reply.read().decode()
            except OSError:
                return None

        return wait_for(page)


@pytest.mark.slow
def test_the_commands_lead_from_the_demo_to_a_table_on_pacs(command, tiny_pacs, tmp_path):
    lines = [shlex.split(line, comments=True) for line in "".join(blocks("sh", "quickstart")).splitlines()]
    # These two made the environment in which this test runs.
    assert lines[:2] == [["make", "install"], ["source", ".venv/bin/activate"]]
    said = {}
    for program, *words in lines[2:]:
        assert program == "sdgbench"
        words = [tiny_pacs if word == "DIR" else word for word in words]
        if words[0] == "ui":
            said["ui"] = home_page_of_the_ui(words, tmp_path)
        elif words[0] == "demo":  # in a process of its own, since it starts Ray
            said["demo"] = sdgbench(*words, "--scale", "smoke", "--seeds", 1, cwd=tmp_path).stdout
        else:
            if words[0] in ("run", "plan"):
                words += [*ONE_SEED, *([] if "smoke" in words else TINY)]
            done = command(*words)
            assert done.returncode == 0, done.stderr
            said[words[0]] = done.stdout

    assert "<title>MLflow</title>" in said["ui"]
    assert (tmp_path / "sdgbench-report/index.html").exists()
    cells = pd.read_parquet(tmp_path / "sdgbench-report/cells.parquet").query("state == 'measured'")
    assert set(cells["row"]) == {"ERM", "O+I", "O+F", "CPerb"}
    assert "2 to train" in said["plan"]
    for name in ("demo", "run"):
        assert re.findall(r"^(ERM|CPerb)  .*\d\.\d", said[name], re.MULTILINE)[:2] == ["ERM", "CPerb"]
