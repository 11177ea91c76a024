"""The manual's examples work, and its commands and options are the real ones."""

import re
from pathlib import Path

import pytest
import typer

from orchestrator.cli.app import app
from orchestrator.planning.plan import make_plan
from orchestrator.planning.sweep import shipped
from tests import miniature

ROOT = Path(__file__).parents[1]
MANUAL = "\n".join(path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


@pytest.mark.parametrize("content", blocks("yaml"), ids=lambda content: content.splitlines()[0])
def test_every_sweep_file_plans(content, sweep_file, tmp_path):
    for domain in ("day", "night"):
        miniature.image(tmp_path / "birds" / domain / "owl/0.png")
    assert len(make_plan([sweep_file(content)]).runs) > 1


def test_the_mixpatch_example_runs():
    (code,) = [block for block in blocks("python") if "MixPatch" in block]
    names = {}
    exec(code, names)
    assert "MixPatch(split='p2-ud-random'" in repr(names["block"])


def test_the_documented_options_are_those_of_the_commands():
    commands = typer.main.get_command(app).commands
    every = [*commands.values(), *commands["data"].commands.values()]
    real = {flag for command in every for option in command.params for flag in option.opts if flag.startswith("--")}
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", MANUAL)) - {"--help"} == real


def test_the_documented_run_counts_are_the_planned_ones():
    counts = re.findall(r"^\| `([a-z]+-[\w-]+)` \|.* \| ([\d,]+) \|$", MANUAL, re.MULTILINE)
    planned = {name: f"{len(make_plan([name], seeds=1).runs):,}" for name in shipped() if name != "demo"}
    assert dict(counts) == planned
