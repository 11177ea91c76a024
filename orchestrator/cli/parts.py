"""`list` and `schema`: what a sweep can say."""

from typing import Annotated

import typer

from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.cli.completion import among
from sdgbench.orchestrator.errors import InputError, choose

_KINDS = {
    "sweeps": "sweep",
    "methods": "method",
    "perturbations": "feature",
    "backbones": "backbone",
    "benchmarks": "benchmark",
    "averages": "scoring.average",
    "adapters": "scoring.adapt",
}


def list_parts(
    kind: Annotated[
        str | None,
        typer.Argument(help=f"One of: {', '.join(_KINDS)}.", autocompletion=among(*_KINDS)),
    ] = None,
    name: Annotated[
        str | None, typer.Argument(help="Describe this one in full: its paper, settings and defaults.")
    ] = None,
    plugin_files: options.Plugins = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="NAME", help="Show this timm model's positions and weights.")
    ] = None,
) -> None:
    """List the sweeps, methods, perturbations, backbones, benchmarks, weight averages and test-time adapters."""
    kinds = list(_KINDS) if kind is None else [choose("kind", kind, list(_KINDS))]
    if model is not None and ("backbones" not in kinds or name not in (None, "timm")):
        raise InputError("--model names a backbone. Use `sdgbench list backbones --model NAME`.")

    from sdgbench.orchestrator.api import parts

    if model is not None:
        print("\n  ".join(parts.timm_description(model)))
        return
    if name is not None:
        print(parts.entry(_KINDS[kinds[0]], name, plugin_files or ()))
        return
    described = parts.descriptions([_KINDS[each] for each in kinds], plugin_files or ())
    for each, entries in zip(kinds, described, strict=True):
        print(f"{each}:")
        for name, lines in entries.items():
            print(f"  {name:<12} " + f"\n{'':15}".join(lines))
        print()


def schema(plugin_files: options.Plugins = None) -> None:
    """Print the JSON Schema of sweep files, for editors."""
    from sdgbench.orchestrator.api import parts

    print(parts.schema(plugin_files or ()), end="")
