"""The entry point."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from sdgbench.orchestrator.cli import (
    bundle,
    data,
    doctor,
    edits,
    following,
    models,
    offline,
    parts,
    results,
    run,
    score,
    steering,
)
from sdgbench.orchestrator.cli.launch_options import with_launch_options
from sdgbench.orchestrator.cli.process import outliving_its_readers
from sdgbench.orchestrator.errors import HaltError, InputError
from sdgbench.orchestrator.support import disks, version

app = typer.Typer(
    help="Benchmarks for domain generalization: name the tables you want, and get them from stored runs.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.demo)
app.command("list")(parts.list_parts)
app.command()(parts.schema)
app.command()(with_launch_options(run.plan))
app.command()(with_launch_options(run.run))
app.command()(with_launch_options(offline.train, without=offline.NOT_FOR_TRAIN))
app.command()(offline.merge)
app.command()(bundle.bundle)
app.command()(edits.accept)
app.command()(edits.versions)
app.command()(doctor.doctor)
app.command()(results.status)
app.command()(following.logs)
app.command()(results.report)
app.command()(results.ui)
app.command()(models.export)
app.command()(models.predict)
app.command()(score.score)
app.command()(steering.cancel)
app.command()(steering.delete)
app.command()(steering.prune)
app.command()(run.node)
app.add_typer(data.app, name="data")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sdgbench {version.describe()}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and the commit.")
    ] = False,
) -> None:
    pass


@outliving_its_readers()
def main() -> None:
    # Torch and MLflow make a million objects that live for good. Collecting among them costs each command seconds.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="sdgbench")
    except (InputError, HaltError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, HaltError) or disks.full_disk_behind(error) else 2)
    except Exception as error:
        from sdgbench.orchestrator.api.failures import users_cause

        if (message := users_cause(error)) is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        sys.exit(1 if disks.full_disk_behind(error) else 2)
