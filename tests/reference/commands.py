"""Each command with its options, as `--help` has them."""

from pathlib import Path

import typer

from sdgbench.orchestrator.api.reference import bullets
from sdgbench.orchestrator.cli.app import app


def entries() -> list[str]:
    return list(_entries(typer.main.get_command(app), "sdgbench", None))


def _entries(command, name, parent):
    context = typer.Context(command, info_name=name, parent=parent)
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    # The cache's default lies in the home folder of whoever writes the page.
    lines = [f"`{flags}`: {text.replace(f'{Path.home()}/', '~/')}" for flags, text in records]
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield "\n\n".join(
        filter(None, [f"## `{context.command_path}`", command.help, f"```text\n{usage}\n```", bullets(lines)])
    )
    for inner, each in getattr(command, "commands", {}).items():
        yield from _entries(each, inner, context)
