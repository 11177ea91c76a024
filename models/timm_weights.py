"""The names of timm's models and of their pretrained weights, what those expect, and loading them."""

import difflib
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

from sdgbench.models import weights as pretrained
from sdgbench.models.backbone import Normalisation
from sdgbench.models.expected_inputs import expected_normalisation
from sdgbench.models.family import NetworkError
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
    state = pretrained.read(weights, hub_file)
    # This renames the keys of the authors' checkpoints, and resamples position embeddings to the image size.
    if convert := getattr(sys.modules[type(net).__module__], "checkpoint_filter_fn", None):
        try:
            state = convert(state, net)
        except Exception as error:
            raise pretrained.WeightsError(f"the weights {weights} do not fit this backbone: {error!r}") from error
    heads = net.pretrained_cfg.get("classifier") or ()
    prefixes = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads))
    state = {key: value for key, value in state.items() if not key.startswith(prefixes)}
    state |= {key: value for key, value in net.state_dict().items() if key.startswith(prefixes)}
    pretrained.load_all_but_head(net, state, classifier, weights)
