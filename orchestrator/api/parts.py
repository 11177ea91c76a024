"""`list` and `schema`: the sweeps and parts that there are, and what a sweep can say of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sdgbench.models.timm_anatomy import configuration
from sdgbench.models.timm_backbone import Timm
from sdgbench.orchestrator.api.reference import component_entry, sweep_entry
from sdgbench.orchestrator.errors import choose
from sdgbench.orchestrator.methods.cperb import CPerb
from sdgbench.orchestrator.planning.sweep.loading import load
from sdgbench.orchestrator.planning.sweep.names import PAPER, shipped
from sdgbench.orchestrator.planning.sweep.schema import schema_text
from sdgbench.orchestrator.registry.catalog import ROLES, as_input_errors
from sdgbench.orchestrator.registry.plugins import load_all
from sdgbench.orchestrator.registry.settings import REQUIRED, declared
from sdgbench.orchestrator.spec import as_text


def descriptions(roles: Sequence[str], plugins: Sequence[Path]) -> list[dict[str, list[str]]]:
    """For each role, or for "sweep", the lines that describe each name."""
    load_all(plugins)
    return [_sweeps() if role == "sweep" else _parts(role) for role in roles]


def entry(role: str, name: str, plugins: Sequence[Path]) -> str:
    """What the manual's reference says of one name."""
    load_all(plugins)
    if role == "sweep":
        return sweep_entry(choose("sweep", name, [*shipped(), PAPER]))
    return component_entry(ROLES[role][name])


def schema(plugins: Sequence[Path]) -> str:
    load_all(plugins)
    return schema_text()


def _sweeps() -> dict[str, list[str]]:
    return {name: [load(name).title] for name in shipped()} | {PAPER: ["All twelve tables"]}


def _parts(role: str) -> dict[str, list[str]]:
    return {name: _description(part) for name, part in sorted(ROLES[role].classes.items())}


def timm_description(model: str) -> list[str]:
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
