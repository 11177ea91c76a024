"""Whatever users write stays text, in every format."""

import csv
import json
import shlex
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from sdgbench.orchestrator.planning.plan import make_plan
from tests.report.support import compiled, needs_latex
from tests.support import client, record_launch

NAMES = [
    r"\input{/etc/hostname} $x^2$ 50% a_b & #1 ~",
    "[1cm] *star* `tick` | pipe",
    "<script>alert(1)</script> <b>",
    '=HYPERLINK("x") -- it\'s',
    "λ=5 Ångström 中文 🙂 Δ ą",
    "![image](x.png) {{ 7 * 7 }}",
    "_long " + "name " * 80,
]
TITLE = r"}\end{table} </title><img src=x> $\frac{1} 100%"
SWEEP = "it's a $weep_1"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def launched(store, sweep_file):
    rows = {name: {"lr": (number + 1) / 10} for number, name in enumerate(NAMES)}
    content = {"title": TITLE, "note": TITLE, "figure": "bars", "benchmark": "pacs", "method": "erm", "rows": rows}
    plan = make_plan([sweep_file(json.dumps(content, ensure_ascii=False), f"{SWEEP}.yaml")], only=["source=photo"])
    record_launch(store, plan, lambda run: 40 + run.spec.parameters()["lr"] * (10 + run.spec.seed))


@pytest.fixture
def out(launched, store, command, tmp_path):
    done = command("report", SWEEP, "--store", store.folder, "--out", "out")
    assert done.returncode == 0, done.stderr
    return tmp_path / "out"


@needs_latex
def test_in_latex(out):
    for number, path in enumerate(list(out.rglob("*.tex"))):
        path.rename(out / f"part{number}.tex")
    text = " ".join(compiled(out, sorted(out.glob("part*.tex"))).split())
    for kept in [
        r"\input{/etc/hostname} $x",
        "[1cm] *star*",
        "<script>alert(1)</script>",
        "λ=5",
        "[U+4E2D]",
        r"}\end{table}",
    ]:
        assert kept in text


def test_in_html_markdown_csv_and_the_shell(out, tmp_path):
    rendered = MarkdownIt("commonmark").enable("table").render((out / f"{SWEEP}.md").read_text())
    for page in (Page((out / "index.html").read_text()), Page(rendered)):
        assert all(name.strip() in page.text for name in [*NAMES, TITLE])
        assert not [tag for tag, given in page.tags if tag == "script" or given.get("src", "data:")[:5] != "data:"]
        (command, *_) = [
            line[line.index("sdgbench run") :] for line in page.text.splitlines() if "sdgbench run" in line
        ]
        assert shlex.split(command)[2] == f"{SWEEP}.yaml"
    with (out / f"{SWEEP}.csv").open() as file:
        assert {line["row"] for line in csv.DictReader(file)} == {
            "'" * (name[0] == "=") + name.strip() for name in NAMES
        }
    assert (out / "figures" / f"{SWEEP}.pdf").read_bytes().startswith(b"%PDF")


def test_in_mlflow_filters(launched, store):
    mlflow = client(store.folder)
    (key,) = {key for run in mlflow.search_runs(["1"]) for key in run.data.tags if key.startswith("sdgbench.table.")}
    found = mlflow.search_runs(["1"], f"tags.`{key}` != ''")
    assert sorted(run.data.tags[key] for run in found) == sorted([name.strip() for name in NAMES] * 3)
