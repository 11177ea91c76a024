"""How a benchmark's default recipe changes for another network, and which of its defaults cannot be kept."""

from collections.abc import Sequence
from pathlib import Path

from sdgbench.models.family import Family
from sdgbench.models.timm_backbone import Timm
from sdgbench.models.timm_weights import require_own_activation
from sdgbench.models.vit import ViT, own_normalisation
from sdgbench.orchestrator.benchmarks.base import Benchmark, Settings
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.expand.resolve import required, settings_of
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, assign
from sdgbench.orchestrator.registry.catalog import BACKBONES, as_input_errors
from sdgbench.orchestrator.spec import RunSpec, as_text

_ADAMW: Settings = {
    "recipe.optimiser": "adamw",
    "recipe.weight_decay": 0.05,
    "recipe.schedule": "cosine",
    "recipe.lr_warmup": 0.1,
    "recipe.clip_norm": 1,
}
_FINE_TUNING = {**_ADAMW, "recipe.lr": 2e-5, "recipe.head_lr_factor": 50, "recipe.classifier_only": 0.1}
_FROM_SCRATCH = {**_ADAMW, "recipe.lr": 5e-4, "recipe.head_lr_factor": 1}
# What suits only the optimiser that it was chosen for. Another one takes the benchmark's.
_UNSUITED = {"sgd": ("recipe.weight_decay", "recipe.head_lr_factor"), "adam": ("recipe.weight_decay",)}


def adapted(
    benchmark: type[Benchmark], defaults: list[Assignment], stated: Sequence[Assignment], sweep: str, protocol: str
) -> list[Assignment]:
    """The defaults, with an image size that the network's patches fill, and with AdamW for a transformer.

    A protocol keeps its own optimiser.
    """
    everything = [*defaults, *stated]
    backbone = BACKBONES[required("backbone", everything, sweep)]
    if issubclass(backbone, ViT):
        return defaults + _vit_inputs(backbone, everything)
    if not issubclass(backbone, Family):
        return defaults
    with as_input_errors(sweep):
        settings = settings_of("backbone", backbone, everything)
        outline = backbone.outline(settings)
    changes: dict[str, object] = {}
    if outline.is_transformer_like and not protocol:
        changes |= _FINE_TUNING if settings.get("weights") else _FROM_SCRATCH
        optimiser = _last("recipe", "recipe", "optimiser", stated)
        for key in _UNSUITED.get(optimiser.value, ()) if optimiser else ():
            del changes[key]
    for usual in [each.value for each in defaults if each.key in ("image_size", "recipe.image_size")][-1:]:
        sizes = [size for size in range(1024, 7, -1) if not any(s % outline.patch for s in benchmark.image_shape(size))]
        changes["recipe.image_size"] = min(sizes, key=lambda size: abs(size - usual))
    where = f"the default recipe for {settings.get('model', backbone.name)}"
    return defaults + [each for key, value in changes.items() for each in assign(key, value, where, Path())]


def refuse_unsuited(spec: RunSpec, defaults: Sequence[Assignment], stated: Sequence[Assignment], sweep: str) -> None:
    """For a run that is trained: a rate that was meant for Adam, or a network that its weights were not made for."""
    recipe, network = spec.recipe.settings, spec.backbone.settings
    if recipe["optimiser"] == "sgd" and not _last("recipe", "recipe", "lr", stated):
        usual = _last("recipe", "recipe", "optimiser", defaults)
        if usual and usual.value != "sgd":
            raise InputError(
                f"{sweep}: the default lr {as_text(recipe['lr'])} is meant for {usual.value}, and sgd would hardly "
                "learn at it. State `lr` too."
            )
    if issubclass(BACKBONES[spec.backbone.name], Timm) and network.get("weights") and network.get("model"):
        with as_input_errors(sweep):
            require_own_activation(network["model"], network["weights"])


def _vit_inputs(backbone: type[ViT], assignments: Sequence[Assignment]) -> list[Assignment]:
    """The normalisation that its weights expect, unless one is stated."""
    weights = _last("backbone", backbone.name, "weights", assignments)
    if weights is None or _last("backbone", backbone.name, "input_normalisation", assignments):
        return []
    settings, key = settings_of("backbone", backbone, assignments), f"{backbone.name}.input_normalisation"
    if not settings["weights"] or "input_normalisation" not in settings:
        return []
    with as_input_errors(weights.where):
        if own := own_normalisation(settings["weights"], weights.file):
            return assign(key, own, f"the weights {settings['weights']}", Path())
    raise InputError(
        f"{weights.where}: nothing says how the images of the weights {weights.file or settings['weights']} are "
        f"normalised. State {key}: half for Google's and AugReg's, and imagenet for DINO's, MAE's and DeiT's."
    )


def _last(role: str, part: str, name: str, assignments: Sequence[Assignment]) -> Assignment | None:
    owned = (each for each in reversed(assignments) if (role, part) in each.owners)
    return next((each for each in owned if each.owners[role, part].setting.name == name), None)
