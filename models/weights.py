"""Finding and reading pretrained weights."""

import pickle
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from sdgbench.models.hub_revisions import REVISIONS
from sdgbench.models.key_names import Network, State, from_transformers, is_for_training, networks_in

FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".tar")

# The keys under which training scripts keep the tensors.
_WRAPPERS = "state_dict", "model_state_dict", "model", "model_dict"
_PREFIXES = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")  # DataParallel's and torch.compile's
_CLASSIFIERS = "fc.weight", "head.weight", "classifier.weight", "classifier.1.weight"
# What training scripts save beside the tensors, such as their options and best score.
_EXTRAS = (
    *("argparse.Namespace", "types.SimpleNamespace", "pathlib.PosixPath", "pathlib._local.PosixPath"),
    *("numpy.dtype", "numpy.ndarray"),
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    # Dassl's scheduler with a warm-up holds another scheduler, and that the optimiser.
    *("dassl.optim.radam.RAdam", "builtins.dict"),
    *(
        f"{cls.__module__}.{name}"
        for module in (torch.optim, torch.optim.lr_scheduler)
        for name, cls in vars(module).items()
        if isinstance(cls, type) and cls.__module__.startswith("torch.optim")
    ),
)


class WeightsError(Exception):
    """Weights cannot be had, or do not fit. Training never goes on from a random start instead."""


class _Skipped:
    """Stands in for each of the extras, so that none of their code runs."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def is_file_name(weights: str) -> bool:
    # torchreid and Dassl append the epoch, as in model.pth.tar-60.
    return re.sub(r"(?<=\.tar)-\d+$", "", weights.lower()).endswith(FILE_SUFFIXES)


def cached(weights: str, hub_file: str) -> Path | None:
    """A Hugging Face model's file, if it was downloaded before. Contacts nothing."""
    from huggingface_hub import try_to_load_from_cache

    revision = REVISIONS.get(weights)
    found = (try_to_load_from_cache(weights, file, revision=revision) for file in _hub_files(weights, hub_file))
    return next((Path(file) for file in found if isinstance(file, str)), None)


def locate(weights: str, hub_file: str, download_to: Path | None = None) -> Path:
    """The file itself, or `hub_file` of a Hugging Face model, which is downloaded only if the hub's cache lacks it."""
    if is_file_name(weights):
        if not Path(weights).is_file():
            raise WeightsError(f"cannot read the weights in {weights}: there is no such file")
        return Path(weights)
    try:
        return cached(weights, hub_file) or _downloaded(weights, hub_file, download_to)
    except Exception as error:
        raise WeightsError(f"cannot get the weights {weights!r} ({hub_file}) from Hugging Face: {error}") from error


def read(weights: str, hub_file: str) -> dict[str, Tensor]:
    """A checkpoint's tensors, without what training scripts wrap around them and put before their names."""
    path = locate(weights, hub_file)
    return named_tensors(contents(path), path)


def contents(path: Path) -> object:
    try:
        return load_file(path) if path.suffix.lower() == ".safetensors" else _unpickled(path)
    except Exception as error:
        raise WeightsError(f"cannot read the weights in {path}: {str(error) or 'the file ends early'}") from error


def named_tensors(state: object, path: Path) -> dict[str, Tensor]:
    if isinstance(state, dict):
        state = next((state[key] for key in _WRAPPERS if isinstance(state.get(key), dict)), state)
    if not isinstance(state, dict) or not all(isinstance(k, str) and isinstance(v, Tensor) for k, v in state.items()):
        found = f", and it has {_some(map(str, state))}" if isinstance(state, dict) else ""
        raise WeightsError(
            f"cannot read the weights in {path}: expected named tensors, alone or under `state_dict` or `model`{found}"
        )
    return {_PREFIXES.sub("", key): value for key, value in state.items()}


def classifier_size(state: dict[str, Tensor]) -> int | None:
    """The number of classes of a checkpoint's own classifier, if it has one."""
    return next((len(state[key]) for key in _CLASSIFIERS if key in state), None)


def network_in(
    state: State, net: nn.Module, heads: tuple[str, ...], origin: str, convert: Callable[[State], State] = dict
) -> Network | None:
    """The one part of a file that has all of `net` but its `heads`. Both `weights` and `score` read files by this."""
    found = networks_in(state, net, heads, convert)
    if len(found) > 1:
        raise WeightsError(
            f"{origin} holds several networks, under {_some(each.prefix.rstrip('.') or 'no name' for each in found)}. "
            "To score one, name it as checkpoint.entry. To start training from one, save it alone."
        )
    return found[0] if found else None


def load_all_but_head(
    net: nn.Module, state: State, head: str | tuple[str, ...], origin: str, convert: Callable[[State], State] = dict
) -> None:
    """Load the network in `state`, which must match every tensor of `net` outside the module named `head`."""
    heads = tuple(f"{name}." for name in ([head] if isinstance(head, str) else head))
    found = network_in(state, net, heads, origin, convert)
    tensors = found.tensors if found else convert(from_transformers(state))
    own = net.state_dict()
    body = {k: v for k, v in tensors.items() if not k.startswith(heads) and (k in own or not is_for_training(k))}
    load_whole(net, body | {key: value for key, value in own.items() if key.startswith(heads)}, origin)


def load_whole(net: nn.Module, state: dict[str, Tensor], origin: str, backbone: str = "this backbone") -> None:
    own = net.state_dict()
    try:
        net.load_state_dict(state)
    except RuntimeError as error:
        faults = {
            "Missing from the file": [key for key in own if key not in state and "num_batches_tracked" not in key],
            "Unexpected in the file": [key for key in state if key not in own],
            "Of another shape": [
                f"{key} is {list(state[key].shape)} and not {list(own[key].shape)}"
                for key in own
                if key in state and state[key].shape != own[key].shape
            ],
        }
        told = " ".join(f"{fault}: {_some(keys)}." for fault, keys in faults.items() if keys)
        raise WeightsError(f"the weights {origin} do not fit {backbone}. {told or str(error)[:400]}") from error


def _hub_files(weights: str, hub_file: str) -> list[str]:
    """timm publishes some models only in the older format, and its own loader asks for both in this order."""
    return [hub_file, "pytorch_model.bin"] if weights.startswith("timm/") else [hub_file]


def _downloaded(weights: str, hub_file: str, folder: Path | None) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    *preferred, last = _hub_files(weights, hub_file)
    for file in preferred:
        with suppress(RemoteEntryNotFoundError):
            return Path(hf_hub_download(weights, file, revision=REVISIONS.get(weights), cache_dir=folder))
    return Path(hf_hub_download(weights, last, revision=REVISIONS.get(weights), cache_dir=folder))


def _unpickled(path: Path) -> object:
    try:
        # An optimiser's state is a defaultdict, whose items torch would not set on a stand-in.
        stand_ins = [(lambda *_: {}, "collections.defaultdict"), *((_Skipped, name) for name in _EXTRAS)]
        with torch.serialization.safe_globals([*stand_ins]):
            return torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        # PyTorch's own message advises letting the file run code.
        named = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"it holds {named[1]}, and loading that could run code" if named else "it is damaged, or holds objects"
        raise WeightsError(f"{cause}. Save the tensors alone, with torch.save(model.state_dict(), ...).") from None


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:3]) + (f" and {len(listed) - 3} more" if len(listed) > 3 else "")
