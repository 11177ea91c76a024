"""`data check` and `data download`."""

from pathlib import Path
from typing import Annotated

import typer

from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.cli.questions import agrees
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.files import absolute

Benchmarks = Annotated[
    list[str] | None, typer.Argument(metavar="[BENCHMARK]...", help="By default, all that need --data.")
]
Decode = Annotated[bool, typer.Option("--decode", help="Also decode every image file, and name the damaged ones.")]

app = typer.Typer(help="Check or download datasets and pretrained weights.", no_args_is_help=True)


@app.command()
def check(benchmarks: Benchmarks = None, data: options.Data = None, decode: Decode = False) -> None:
    """Say what is in the data folder, in which layout, and where to get the rest. Fails if any of it is damaged."""
    folder = _folder(data)
    if not folder.is_dir() and benchmarks != ["manifest"]:
        raise InputError(f"there is no folder {folder}")

    from sdgbench.orchestrator.api import datasets

    if datasets.check(benchmarks or (), folder, decode):
        raise typer.Exit(1)


@app.command()
def download(benchmarks: Benchmarks = None, data: options.Data = None) -> None:
    """Fetch the data and weights that have a public address, and print the steps for the rest."""
    folder = _folder(data)
    if not benchmarks and not agrees(f"Download every benchmark's data, up to about 75 GB, into {folder}?"):
        raise InputError("nothing was downloaded. Name what you need, as in `sdgbench data download digits cifar10`.")

    from sdgbench.orchestrator.api import datasets

    if datasets.download(benchmarks or (), folder):
        raise typer.Exit(1)


def _folder(data: Path | None) -> Path:
    if data is None:
        raise InputError("give the folder for the datasets with --data or SDGBENCH_DATA")
    return absolute(data)
