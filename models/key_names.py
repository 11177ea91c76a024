"""Finding a network among a file's tensors, whatever their names start with and whichever library named them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor, nn

State = dict[str, Tensor]

_DEEPEST = 4  # modules around a network
# What counts updates or belongs to a loss. The others are DomainBed's, whose algorithms do not predict with them.
_FOR_TRAINING = re.compile(
    r"(n_averaged|update_count|q|ema)$|(discriminator|class_embeddings|cdpl|\w*(criterion|loss|metric)\w*)\."
)
_VIT_NAMES = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer.": "blocks.",
    "attention.attention.": "attn.",
    "attention.output.dense": "attn.proj",
    "intermediate.dense": "mlp.fc1",
    "output.dense": "mlp.fc2",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "layernorm.": "norm.",
    "classifier.": "head.",
}


class Network(NamedTuple):
    prefix: str  # of its names in the file
    tensors: State  # under the backbone's names, with any that the backbone lacks
    outside: State  # the file's other tensors


def networks_in(
    state: State, net: nn.Module, heads: tuple[str, ...], convert: Callable[[State], State] = dict
) -> list[Network]:
    """Each part of the file that has all of `net` outside the `heads`. A module that was registered twice counts once.

    `convert` is tried on each part, and may raise where it does not apply.
    """
    needed = {key for key in net.state_dict() if not key.startswith(heads) and "num_batches_tracked" not in key}
    found: list[Network] = []
    for prefix in _prefixes(state, len(needed) // 2):
        inside = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
        tensors = {}
        with suppress(Exception):
            tensors = convert(dict(inside) if needed <= inside.keys() else from_transformers(inside))
        if needed <= tensors.keys() and not any(_are_equal(each.tensors, tensors, needed) for each in found):
            found.append(Network(prefix, tensors, {k: v for k, v in state.items() if not k.startswith(prefix)}))
    return found


def is_for_training(key: str) -> bool:
    return bool(_FOR_TRAINING.match(key))


def from_transformers(state: State) -> State:
    """With torchvision's names for a ResNet of Hugging Face's transformers, and timm's for its ViT."""
    if any(key.removeprefix("resnet.").startswith("embedder.") for key in state):
        return {_resnet_key(key): value for key, value in state.items()}
    if any(key.removeprefix("vit.") == "embeddings.cls_token" for key in state):
        return _vit_state(state)
    return dict(state)


def _prefixes(state: State, least: int) -> Iterator[str]:
    """Those of at least so many names, the shortest first."""
    for depth in range(_DEEPEST + 1):
        starts = ("".join(f"{word}." for word in key.split(".")[:depth]) for key in state if key.count(".") >= depth)
        yield from (prefix for prefix, count in Counter(starts).items() if count >= least)


def _are_equal(one: State, other: State, keys: set[str]) -> bool:
    return all(one[key].equal(other[key]) for key in keys)


def _resnet_key(key: str) -> str:
    key = key.removeprefix("resnet.")
    key = re.sub(r"^encoder\.stages\.(\d)\.layers", lambda match: f"layer{int(match[1]) + 1}", key)
    key = re.sub(r"layer\.(\d)\.convolution", lambda match: f"conv{int(match[1]) + 1}", key)
    key = re.sub(r"layer\.(\d)\.normalization", lambda match: f"bn{int(match[1]) + 1}", key)
    return (
        key.replace("embedder.embedder.convolution", "conv1")
        .replace("embedder.embedder.normalization", "bn1")
        .replace("shortcut.convolution", "downsample.0")
        .replace("shortcut.normalization", "downsample.1")
        .replace("classifier.1", "fc")
    )


def _vit_state(state: State) -> State:
    renamed = {}
    for key, value in state.items():
        key = key.removeprefix("vit.")
        for theirs, ours in _VIT_NAMES.items():
            key = key.replace(theirs, ours)
        renamed[key] = value
    for query in [key for key in renamed if ".query." in key]:
        parts = [query.replace("query", part) for part in ("query", "key", "value")]
        # An incomplete or uneven set is left as it is, for loading to refuse by name.
        if all(part in renamed and renamed[part].shape == renamed[query].shape for part in parts):
            renamed[query.replace("query", "qkv")] = torch.cat([renamed.pop(part) for part in parts])
    return renamed
