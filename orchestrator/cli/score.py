"""`score`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.support.console import columns


def score(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="As torchvision, timm, Dassl, DomainBed or `export` saved it.")
    ],
    benchmark: Annotated[str, typer.Option(metavar="NAME", help="The benchmark to score it on.")],
    source: Annotated[str | None, typer.Option(metavar="DOMAIN", help="The domain that it was trained on.")] = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="Its network. By default the benchmark's.")
    ] = None,
    data: options.Data = None,
    scale: options.Scale = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Such as image_size or checkpoint.mean.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    plugin_files: options.Plugins = None,
    device: options.Device = "auto",
    cache: options.Cache = options.DEFAULT_CACHE,
) -> None:
    """Score a model that was trained elsewhere, with its own classifier.

    It needs no store. Write a component's settings as in a sweep: `--backbone '{name: timm, model: convnext_tiny}'`. A
    file from `export` brings its run's scale, and on the same hardware gives the stored scores. --json prints
    `{"scores": {...}}`.
    """
    from sdgbench.orchestrator.api.scores import score_file

    found = score_file(file, benchmark, source, backbone, data, scale, overrides, plugin_files, device, cache)
    for line in [*found.conditions, *(f"warning: {message}" for message in found.warnings)]:
        typer.echo(line, err=True)
    if as_json:
        print(json.dumps({"scores": found.scores}, indent=1))
    else:
        print(columns([["score", "value"], *([name, f"{value:.2f}"] for name, value in sorted(found.scores.items()))]))
