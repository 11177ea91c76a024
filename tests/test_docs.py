"""The manual's examples work, and its commands and options are the real ones."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from sdgbench import models, orchestrator, perturbations
from sdgbench.orchestrator.cli.app import app
from sdgbench.orchestrator.planning.names import shipped
from sdgbench.orchestrator.planning.plan import make_plan
from tests import miniature

ROOT = Path(__file__).parents[1]
MANUAL = "\n".join(path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
COMMAND = typer.main.get_command(app)


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


# Those with the tutorial's plugin are run in tests/planning/test_plugins.py.
@pytest.mark.parametrize(
    "content", [block for block in blocks("yaml") if "gain" not in block], ids=lambda content: content.splitlines()[0]
)
def test_every_sweep_file_plans(content, sweep_file, tmp_path):
    for domain in ("day", "night"):
        miniature.image(tmp_path / "birds" / domain / "owl/0.png")
    assert len(make_plan([sweep_file(content)]).runs) > 1


def test_the_mixpatch_example_runs():
    (code,) = [block for block in blocks("python") if "import MixPatch" in block]
    names = {}
    exec(code, names)
    assert "MixPatch(split='p2-ud-random'" in repr(names["block"])


def test_the_documented_options_are_those_of_the_commands():
    every = [COMMAND, *COMMAND.commands.values(), *COMMAND.commands["data"].commands.values()]
    real = {flag for command in every for option in command.params for flag in option.opts if flag.startswith("--")}
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", MANUAL)) - {"--help"} == real


def test_the_documented_run_counts_are_the_planned_ones():
    counts = re.findall(r"^\| `([a-z]+-[\w-]+)` \|.* \| ([\d,]+) \|$", MANUAL, re.MULTILINE)
    planned = {name: f"{len(make_plan([name], seeds=1).runs):,}" for name in shipped() if name != "demo"}
    assert dict(counts) == planned


def test_every_documented_command_line_parses():
    lines = re.findall(r"^sdgbench (.*)", "".join(blocks("sh")), re.MULTILINE)
    assert len(lines) > 10
    for line in lines:
        command, words = COMMAND, shlex.split(line, comments=True)
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        assert command is not COMMAND or words[0].startswith("--"), line
        _, unexpected, _ = command.make_parser(typer.Context(command)).parse_args(words)
        assert not unexpected, line
    assert set(re.findall(r"`sdgbench ([a-z]+)", MANUAL)) == set(COMMAND.commands)


def test_every_offered_name_exists_and_is_documented():
    for package in (models, orchestrator, perturbations):
        for name in package.__all__:
            assert getattr(package, name).__doc__
            assert f"`{package.__name__}.{name}`" in MANUAL


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                anchor
            )
