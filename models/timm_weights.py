"""The names of timm's models and of their pretrained weights, what those expect, and loading them."""

import difflib
import re
import sys
from functools import cache, partial
from pathlib import Path
from typing import Any

from torch import nn

from sdgbench.models import weights as pretrained
from sdgbench.models.backbone import Normalisation
from sdgbench.models.expected_inputs import expected_normalisation
from sdgbench.models.family import NetworkError
from sdgbench.models.key_names import State
from sdgbench.models.timm_anatomy import configuration

OWN = "its-own"  # the default of `weights`, which planning replaces by a Hugging Face name


@cache
def full_name(typed: str) -> str:
    """`architecture.tag`, with timm's default tag if none is typed. The hub's `timm/` may stand before it."""
    import timm

    name = re.sub(r"^(hf[-_]hub:)?timm/", "", typed.strip().lower())
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        near = difflib.get_close_matches(architecture, timm.list_models(), 3)
        advice = f"Did you mean {' or '.join(near)}?" if near else "`timm.list_models()` lists them."
        raise NetworkError(f"timm {timm.__version__} has no model {typed!r}. {advice}")
    try:
        found = configuration(name)
    except RuntimeError:
        tags = [each.partition(".")[2] for each in timm.list_pretrained(f"{architecture}.*")]
        raise NetworkError(f"{architecture} has no weights {tag!r}. It has: {', '.join(tags) or 'none'}.") from None
    if found is None:
        raise NetworkError(f"timm has no configuration for {architecture}")
    return f"{architecture}.{found.tag}" if found.tag else architecture


def hub_name(model: str) -> str:
    found = configuration(model)
    if not found.hf_hub_id or found.hf_hub_filename not in (None, "model.safetensors"):
        raise NetworkError(
            f"timm names no model.safetensors on Hugging Face for {model}. Give a file as timm.weights, or `none` "
            "for a random start."
        )
    return str(found.hf_hub_id)


def normalisation(model: str, weights: str | None, file: Path | None) -> Normalisation:
    """What the weights say, if they are timm's or a file that says anything. Otherwise the model's."""
    if file and (expected := expected_normalisation(file)):
        return expected.normalisation
    found = configuration(model)
    if weights and weights.startswith("timm/") and weights != found.hf_hub_id:
        found = configuration(full_name(weights))
    return found.mean, found.std


def load(net: Any, weights: str, hub_file: str, classifier: str) -> None:
    """All but the classifier, and strictly: timm's own loader lets any tensor be missing once the classes differ."""
    stated = net.pretrained_cfg.get("classifier") or ()
    heads = classifier, *([stated] if isinstance(stated, str) else stated)
    pretrained.load_all_but_head(
        net, pretrained.read(weights, hub_file), heads, weights, partial(converted, net, weights)
    )


def converted(net: nn.Module, origin: str, state: State) -> State:
    """With the keys of the authors' checkpoints renamed, and position embeddings resampled to the image size."""
    convert = getattr(sys.modules[type(net).__module__], "checkpoint_filter_fn", None)
    try:
        return dict(convert(state, net)) if convert else state
    except Exception as error:
        raise pretrained.WeightsError(f"the weights {origin} do not fit this backbone: {error!r}") from error


def require_own_activation(model: str, weights: str) -> None:
    """timm builds CLIP with GELU under its plain name, and loads weights that were trained with QuickGELU into it."""
    trained = full_name(weights) if weights.startswith("timm/") and weights != configuration(model).hf_hub_id else model
    is_quick = "quickgelu" in trained or any("quickgelu" in note for note in configuration(trained).notes or ())
    if is_quick != ("quickgelu" in model):
        right = trained.replace("_clip_", "_clip_quickgelu_") if is_quick and "quickgelu" not in trained else trained
        raise NetworkError(
            f"the weights of {trained} were trained with {'QuickGELU' if is_quick else 'GELU'}, and {model} has "
            f"another activation. Set timm.model to {right}."
        )
