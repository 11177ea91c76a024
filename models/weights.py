"""Finding and reading pretrained weights."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".tar")


class WeightsError(Exception):
    """Weights cannot be had, or do not fit. Training never goes on from a random start instead."""


def is_file_name(weights: str) -> bool:
    return weights.lower().endswith(FILE_SUFFIXES)


def cached(weights: str, hub_file: str) -> Path | None:
    """A Hugging Face model's file, if it was downloaded before. Contacts nothing."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(weights, hub_file)
    return Path(found) if isinstance(found, str) else None


def locate(weights: str, hub_file: str) -> Path:
    """The file itself, or `hub_file` of a Hugging Face model, which is downloaded only if the hub's cache lacks it."""
    if is_file_name(weights):
        if not Path(weights).is_file():
            raise WeightsError(f"cannot read the weights in {weights}: there is no such file")
        return Path(weights)
    from huggingface_hub import hf_hub_download

    try:
        return cached(weights, hub_file) or Path(hf_hub_download(weights, hub_file))
    except Exception as error:
        raise WeightsError(f"cannot get the weights {weights!r} ({hub_file}) from Hugging Face: {error}") from error


def read(weights: str, hub_file: str) -> dict[str, Tensor]:
    """A checkpoint's tensors, without the `state_dict` wrapper of training scripts or DataParallel's prefix."""
    path = locate(weights, hub_file)
    try:
        state = load_file(path) if path.suffix.lower() == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except Exception as error:
        raise WeightsError(f"cannot read the weights in {path}: {error}") from error
    if isinstance(state, dict):
        state = state.get("state_dict", state)
    if not isinstance(state, dict) or not all(isinstance(k, str) and isinstance(v, Tensor) for k, v in state.items()):
        raise WeightsError(f"cannot read the weights in {path}: expected named tensors, alone or under `state_dict`")
    return {key.removeprefix("module."): value for key, value in state.items()}


def load_all_but_head(net: nn.Module, state: dict[str, Tensor], head: str, origin: str) -> None:
    """Load `state`, which must match every tensor of `net` outside the module named `head`."""
    kept = {key: value for key, value in net.state_dict().items() if key.startswith(f"{head}.")}
    try:
        net.load_state_dict(state | kept)
    except RuntimeError as error:
        raise WeightsError(f"the weights {origin} do not fit this backbone: {str(error)[:400]}") from error
