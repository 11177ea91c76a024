"""What a file of pretrained weights, or what came with it, says about the images that it expects."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter
from safetensors import safe_open

from sdgbench.models.backbone import IMAGENET, Normalisation
from sdgbench.models.weights import WeightsError

_HUB_FILES = ("model.safetensors", "pytorch_model.bin")  # whose folder is the model's own
_IMAGENET_FAMILIES = re.compile(r"(?<![a-z])(dino|mae|deit)(?![a-z])")
_CHANNELS = TypeAdapter(tuple[float, float, float])


class Expected(NamedTuple):
    normalisation: Normalisation
    evidence: str


def expected_normalisation(file: Path) -> Expected | None:
    """From the first that says: the metadata that `export` writes, the model's configuration, or its name."""
    try:
        return _from_metadata(file) or _from_configuration(file) or _from_name(file)
    except (OSError, ValueError, AttributeError) as error:
        raise WeightsError(f"cannot read the metadata of {file}, or the configuration beside it: {error}") from error


def _from_metadata(file: Path) -> Expected | None:
    if file.suffix.lower() != ".safetensors":
        return None
    with safe_open(file, "pt") as opened:
        stated = opened.metadata() or {}
    if not {"mean", "std"} <= stated.keys():
        return None
    return Expected((_CHANNELS.validate_json(stated["mean"]), _CHANNELS.validate_json(stated["std"])), "its metadata")


def _from_configuration(file: Path) -> Expected | None:
    """Hugging Face's, or timm's."""
    for name, prefix in (("preprocessor_config.json", "image_"), ("config.json", "")):
        if file.name in _HUB_FILES and file.with_name(name).is_file():
            stated = json.loads(file.with_name(name).read_bytes())
            stated = stated.get("pretrained_cfg", stated)
            mean, std = stated.get(f"{prefix}mean"), stated.get(f"{prefix}std")
            if mean is not None and std is not None:
                return Expected((_CHANNELS.validate_python(mean), _CHANNELS.validate_python(std)), name)
    return None


def _from_name(file: Path) -> Expected | None:
    # The hub's cache has models--OWNER--NAME/snapshots/COMMIT/FILE.
    cached = [part.rpartition("--")[2] for part in file.parts[-4:-3] if part.startswith("models--")]
    name = (cached or [file.parent.name])[0] if file.name in _HUB_FILES else file.name
    family = _IMAGENET_FAMILIES.search(name.lower())
    return Expected(IMAGENET, f"the {family[0]!r} in its name") if family else None
