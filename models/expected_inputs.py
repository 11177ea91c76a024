"""What a file of pretrained weights, or what came with it, says about the images that it expects."""

import re
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open

from sdgbench.models.backbone import IMAGENET, Normalisation
from sdgbench.models.model_folder import HUB_FILES, configuration_beside
from sdgbench.models.weights import WeightsError

_IMAGENET_FAMILIES = re.compile(r"(?<![a-z])(dino|mae|deit)(?![a-z])")
_CHANNELS = TypeAdapter(tuple[float, float, float])


class Expected(NamedTuple):
    normalisation: Normalisation
    evidence: str


def expected_normalisation(file: Path) -> Expected | None:
    """From the first that says: the metadata that `export` writes, the model's configuration, or its name."""
    try:
        return _from_metadata(file) or _from_configuration(file) or _from_name(file)
    except (OSError, ValueError, SafetensorError) as error:
        raise WeightsError(f"cannot read the metadata of {file}: {error}") from error


def _from_metadata(file: Path) -> Expected | None:
    if file.suffix.lower() != ".safetensors":
        return None
    with safe_open(file, "pt") as opened:
        stated = opened.metadata() or {}
    if not {"mean", "std"} <= stated.keys():
        return None
    return Expected((_CHANNELS.validate_json(stated["mean"]), _CHANNELS.validate_json(stated["std"])), "its metadata")


def _from_configuration(file: Path) -> Expected | None:
    stated = configuration_beside(file).normalisation
    return Expected(stated, "the configuration beside it") if stated else None


def _from_name(file: Path) -> Expected | None:
    # The hub's cache has models--OWNER--NAME/snapshots/COMMIT/FILE.
    cached = [part.rpartition("--")[2] for part in file.parts[-4:-3] if part.startswith("models--")]
    return expected_of_name((cached or [file.parent.name])[0] if file.name in HUB_FILES else file.name)


def expected_of_name(name: str) -> Expected | None:
    family = _IMAGENET_FAMILIES.search(name.lower())
    return Expected(IMAGENET, f"the {family[0]!r} in its name") if family else None
