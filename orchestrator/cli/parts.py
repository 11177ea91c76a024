"""`list` and `schema`: what a sweep can say."""

from typing import Annotated, Any

import typer

from sdgbench.orchestrator.cli import options
from sdgbench.orchestrator.cli.completion import among
from sdgbench.orchestrator.errors import InputError, choose

_KINDS = {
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
        typer.Argument(help=f"One of: sweeps, {', '.join(_KINDS)}.", autocompletion=among("sweeps", *_KINDS)),
    ] = None,
    plugin_files: options.Plugins = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="NAME", help="Show this timm model's positions and weights.")
    ] = None,
) -> None:
    """List the sweeps, methods, perturbations, backbones, benchmarks, weight averages and test-time adapters."""
    kinds = ["sweeps", *_KINDS] if kind is None else [choose("kind", kind, ["sweeps", *_KINDS])]
    if model is not None:
        if "backbones" not in kinds:
            raise InputError("--model names a backbone. Use `sdgbench list backbones --model NAME`.")
        print("\n  ".join(_timm_description(model)))
        return

    from sdgbench.orchestrator.planning.sweep.loading import load
    from sdgbench.orchestrator.planning.sweep.names import PAPER, shipped
    from sdgbench.orchestrator.registry import plugins
    from sdgbench.orchestrator.registry.catalog import ROLES

    plugins.load_all(plugin_files or ())
    for each in kinds:
        print(f"{each}:")
        if each == "sweeps":
            entries = {name: [load(name).title] for name in shipped()} | {PAPER: ["All twelve tables"]}
        else:
            entries = {name: _description(part) for name, part in sorted(ROLES[_KINDS[each]].classes.items())}
        for name, lines in entries.items():
            print(f"  {name:<12} " + f"\n{'':15}".join(lines))
        print()


def schema(plugin_files: options.Plugins = None) -> None:
    """Print the JSON Schema of sweep files, for editors."""
    from sdgbench.orchestrator.planning.sweep.schema import schema_text
    from sdgbench.orchestrator.registry import plugins

    plugins.load_all(plugin_files or ())
    print(schema_text(), end="")


def _timm_description(model: str) -> list[str]:
    from sdgbench.models.timm_anatomy import configuration
    from sdgbench.models.timm_backbone import Timm
    from sdgbench.orchestrator.methods.cperb import CPerb
    from sdgbench.orchestrator.registry.catalog import as_input_errors

    with as_input_errors():
        settings = Timm.completed({"model": model, "weights": None, "mean": None, "std": None}, None)
        height, width = shape = Timm.outline(settings).image_shape
        network = Timm.member(settings, shape)
    maps = {place: " x ".join(str(network.map_size(place, side)) for side in shape) for place in network.strides}
    marks = {CPerb.default_position(network): " (CPerb's default)", network.default_position: " (default)"}
    return [
        f"{network.name}:",
        f"weights: {configuration(network.name).hf_hub_id or 'none'} ({network.megabytes:.0f} MB)",
        f"mean: {settings['mean']}, std: {settings['std']}",
        f"has: {', '.join(network.traits) or 'nothing that a method asks for'}",
        f"positions, with their maps at {height} x {width}:",
        *(f"  {place:<12} {size}{marks.get(place, '')}" for place, size in maps.items()),
    ]


def _description(part: type[Any]) -> list[str]:
    from sdgbench.orchestrator.registry.settings import REQUIRED, declared
    from sdgbench.orchestrator.spec import as_text

    lines = [(part.__doc__ or "").strip().partition("\n")[0]]
    if settings := declared(part).values():
        lines.append(
            "settings: "
            + ", ".join(
                s.name if s.default is REQUIRED else f"{s.name}={as_text(s.parse(s.default))}" for s in settings
            )
        )
    for label, attribute in {"positions": "strides", "sources": "sources", "scales": "scales"}.items():
        if isinstance(getattr(part, attribute, None), dict) and getattr(part, attribute):
            lines.append(f"{label}: {', '.join(getattr(part, attribute))}")
    return lines
