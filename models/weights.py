"""Finding and reading pretrained weights."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


class WeightsError(Exception):
    """Weights cannot be had, or do not fit. Training never goes on from a random start instead."""


def is_file_name(weights: str) -> bool:
    return weights.lower().endswith(FILE_SUFFIXES)


def locate(weights: str) -> Path:
    """The file itself, or a Hugging Face model's, which is downloaded only if the hub's cache lacks it."""
    if is_file_name(weights):
        return Path(weights)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(weights, "model.safetensors")
        return Path(cached if isinstance(cached, str) else hf_hub_download(weights, "model.safetensors"))
    except Exception as error:
        raise WeightsError(f"cannot get the weights {weights!r} from Hugging Face: {error}") from error


def read(weights: str) -> dict[str, Tensor]:
    path = locate(weights)
    try:
        state = load_file(path) if path.suffix.lower() == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        return dict(state)
    except Exception as error:
        raise WeightsError(f"cannot read the weights in {path}: {error}") from error


def load_all_but_head(net: nn.Module, state: dict[str, Tensor], head: str, origin: str) -> None:
    """Load `state`, which must match every tensor of `net` outside the module named `head`."""
    kept = {key: value for key, value in net.state_dict().items() if key.startswith(f"{head}.")}
    try:
        net.load_state_dict(state | kept)
    except RuntimeError as error:
        raise WeightsError(f"the weights {origin} do not fit this backbone: {str(error)[:400]}") from error
