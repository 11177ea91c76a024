"""`export` and `predict`, which take a trained model away and use it."""

from pathlib import Path
from typing import Annotated

import typer

from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.cli.completion import sweep_names
from sdgbench.orchestrator.cli.questions import agrees
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.support.files import absolute
from sdgbench.orchestrator.support.wording import plural


def export(
    run: Annotated[
        str,
        typer.Argument(
            metavar="SWEEP|RUN_ID", help="A sweep, of which --only names one run, or an id.", autocompletion=sweep_names
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The safetensors file to write.")],
    only: options.Only = None,
    store: options.StoreFolder = options.DEFAULT_STORE,
    scale: options.Scale = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="The variant launched with this override.")
    ] = None,
    select: options.Select = None,
    plugin_files: options.Plugins = None,
    tracking_uri: options.TrackingUri = None,
    average: Annotated[str | None, typer.Option(metavar="NAME", help="A weight average, such as swad.")] = None,
    yes: options.Yes = False,
) -> None:
    """Write a run's trained weights, for `predict`, `sdgbench.load_model` or the plain torchvision or timm model.

    A sweep means the table that `report` shows. --plugin is needed only if the plugin is the run's backbone or
    benchmark, if it changes the layers, or if sdgbench 0.1 trained the run.
    """
    from sdgbench.orchestrator.api import stores

    opened = stores.open_store(store, tracking_uri)
    _ask_before_overwriting(out, yes)

    from sdgbench.orchestrator.api.exports import export_from

    said = export_from(opened, run, absolute(out), only, scale, overrides, select, average, plugin_files)
    for name, value in said.items():
        print(f"{name}: {value}")
    typer.echo(f"Wrote {out}", err=True)


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `export` wrote.")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The images, also those in its subfolders.")],
    out: Annotated[Path, typer.Option(metavar="CSV", help="The file to write.")],
    plugin_files: options.Plugins = None,
    device: options.Device = "auto",
    yes: options.Yes = False,
) -> None:
    """Write the path, label and confidence of each image in a folder, from an exported model.

    A file that cannot be read gets an empty label. Paths start at the folder. One that a spreadsheet would run as a
    formula gets `./` before it, and such a label gets `'`.

    Images are read as the model's benchmark reads them, so only a model of your own data turns photos by their EXIF
    tag. On a target, you get the run's stored predictions, but for close calls on other hardware. The exceptions are
    Digits, which enlarges its targets with another filter, and ImageNet-A, which allows only its own classes.
    """
    _ask_before_overwriting(out, yes)

    from sdgbench.orchestrator.api.exported_models import predict_into

    labelled = predict_into(out, model, folder, plugin_files, device)
    if labelled.warning:
        typer.echo(f"warning: {labelled.warning}", err=True)
    typer.echo(f"Wrote {plural(len(labelled.found.names), 'image')} to {out}", err=True)


def _ask_before_overwriting(out: Path, yes: bool) -> None:
    if absolute(out).is_file() and not (yes or agrees(f"Overwrite {out}?")):
        raise InputError(f"{out} exists, and was left as it is. Choose another --out, or add --yes to overwrite it.")
