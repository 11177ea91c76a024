"""The manual's examples work, and its commands and options are the real ones."""

import re
import runpy
import shlex
import textwrap
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
import typer

import sdgbench
from sdgbench.orchestrator.cli.app import app
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.planning.sweep.names import shipped
from tests import miniature

ROOT = Path(__file__).parents[1]
MANUAL = "\n".join(path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))])
COMMAND = typer.main.get_command(app)


def page_text(page):
    return (ROOT / "docs" / f"{page}.md").read_text()


def blocks(language, page=None):
    found = re.findall(rf"```{language}\n(.*?)```", page_text(page) if page else MANUAL, re.DOTALL)
    return list(map(textwrap.dedent, found))  # those in a list are indented


def plugin_example(words):
    (code,) = [block for block in blocks("python", "reference/plugins") if words in block]
    return code


# Those that need a plugin are run in tests/api/test_tutorial.py and tests/planning/test_plugins.py.
WITH_PLUGINS = blocks("yaml", "tutorial") + blocks("yaml", "reference/plugins")
SWEEPS = [block for block in blocks("yaml") if block not in WITH_PLUGINS]


@pytest.mark.parametrize("content", SWEEPS, ids=lambda content: content.splitlines()[0])
def test_every_sweep_file_plans(content, sweep_file, tmp_path):
    for domain, bird in product(("day", "night"), ("owl", "tit")):
        miniature.image(tmp_path / "birds" / domain / bird / "0.png")
    rows = [f"birds/{domain}/{bird}/0.png,{domain},{bird}" for domain in ("day", "night") for bird in ("owl", "tit")]
    (tmp_path / "images.csv").write_text("\n".join(["path,domain,label", *rows]))
    (tmp_path / "hub").mkdir()
    shard = pd.DataFrame([f"../{row}".split(",") for row in rows], columns=["path", "site", "label"])
    shard.to_parquet(tmp_path / "hub/train.parquet")
    (tmp_path / "theirs.pt").touch()
    assert len(make_plan([sweep_file(content)]).runs) > 1


def test_the_mixpatch_example_runs():
    (code,) = [block for block in blocks("python") if "import MixPatch" in block]
    names = {}
    exec(code, names)
    assert "MixPatch(split='p2-ud-random'" in repr(names["block"])


def test_the_examples_of_the_python_interface_run_as_one_script(store, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(store.folder.parent)  # they call it "store"
    (script := tmp_path / "examples.py").write_text("\n".join(blocks("python", "python")))
    names = runpy.run_path(str(script), run_name="__main__")

    assert sorted(names["runs"]["method"]) == ["cperb", "erm", "noisy"]
    assert set(names["runs"]["state"]) == {"finished"}
    printed = capsys.readouterr()
    assert "2 runs: 1 stored, 1 to do." in printed.err
    assert len(re.findall(r"^heard 0\.01 4 ", printed.out, re.MULTILINE)) == 2
    assert set(names["result"].cells.dropna(subset="mean")["row"]) == {"ERM", "Noisy"}
    assert set(names["report"].cells.dropna(subset="mean")["row"]) == {"ERM", "CPerb"}
    assert (tmp_path / "report/index.html").exists()
    assert len(names["predictions"]) == 4 * 32  # targets, and the smoke scale's sample


def test_the_documented_options_are_those_of_the_commands():
    every = [COMMAND, *COMMAND.commands.values(), *COMMAND.commands["data"].commands.values()]
    real = {flag for command in every for option in command.params for flag in option.opts if flag.startswith("--")}
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", MANUAL)) - {"--help"} == real


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped())
def test_the_documented_run_counts_are_the_planned_ones(name):
    entry = page_text("reference/sweeps").partition(f"## {name}\n")[2].partition("\n## ")[0]
    count, unit = re.search(r"(\d[\d,]*)\sruns?(\sa\srow)?", entry).groups()
    plan = make_plan([name], only=["row=ERM"]) if unit else make_plan([name], seeds=1)
    assert f"{len(plan.runs):,}" == count


def test_every_documented_command_line_parses():
    lines = re.findall(r"^sdgbench (.*)", "".join(blocks("sh")).replace("\\\n", ""), re.MULTILINE)
    assert len(lines) > 10
    for line in lines:
        command, words = COMMAND, shlex.split(line.partition(" > ")[0], comments=True)
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        assert command is not COMMAND or words[0].startswith("--"), line
        _, unexpected, _ = command.make_parser(typer.Context(command)).parse_args(words)
        assert not unexpected, line
    assert set(re.findall(r"`sdgbench ([a-z]+)", MANUAL)) == set(COMMAND.commands)


def test_every_offered_name_exists_and_is_documented():
    for name in sdgbench.__all__:
        assert getattr(sdgbench, name).__doc__
        assert f"`sdgbench.{name}`" in page_text("reference/python")


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                anchor
            )
