"""Loading a whole trained network, with its classifier, from what training programs save."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sdgbench.models import weights as pretrained
from sdgbench.models.backbone import Backbone, Normalisation
from sdgbench.models.key_names import State, from_transformers, is_for_training
from sdgbench.models.timm_weights import converted
from sdgbench.models.weights import WeightsError


@dataclass(frozen=True)
class Saved:
    file: Path
    tensors: dict[str, Tensor]
    others: dict[str, Any]  # what the file holds beside them

    @property
    def other_models(self) -> list[str]:
        """The entries with the same tensors' averages, as timm and torchvision save them."""
        return [
            name for name in self.others if re.fullmatch(r"(model|state_dict)_ema", str(name)) and self.others[name]
        ]

    @property
    def trial(self) -> int | None:
        """The seed of the splits that DomainBed trained it on."""
        stated = self.others.get("args")
        return seed if isinstance(stated, dict) and isinstance(seed := stated.get("trial_seed"), int) else None

    def trained_domains(self, dataset: str, numbered: Sequence[str]) -> list[str]:
        """Those of the dataset that the file says it was trained on, given in the order of DomainBed's numbers."""
        stated = self.others.get("args")
        if not isinstance(stated, dict) or str(stated.get("dataset")).lower() != dataset.replace("-", ""):
            return []
        # SWAD's arguments list the held-out domains of all its runs, and the file's own stand beside them.
        held_out = self.others.get("test_envs", stated.get("test_envs"))
        if not isinstance(held_out, list) or not all(type(n) is int and 0 <= n < len(numbered) for n in held_out):
            return []
        return [name for number, name in enumerate(numbered) if number not in held_out]


def read_saved(file: Path, entry: str | None = None) -> Saved:
    """Runs none of the file's code. `entry` is a key of the file, or how the names of one network's tensors start."""
    content = pretrained.contents(file)
    others = content if isinstance(content, dict) else {}
    if entry is None or isinstance(others.get(entry), dict):
        return Saved(file, pretrained.named_tensors(content if entry is None else others[entry], file), others)
    tensors = pretrained.named_tensors(content, file)
    if not (chosen := {key: value for key, value in tensors.items() if key.startswith(f"{entry}.")}):
        raise WeightsError(f"{file} has no entry {entry!r} with tensors. It has: {', '.join(map(str, [*others][:9]))}")
    return Saved(file, chosen, others)


def head_name(model: Backbone) -> str:
    """That of the classifier inside `net`."""
    return next(str(name) for name, module in model.net.named_modules() if module is model.classifier)


def own_names(model: Backbone, saved: Saved) -> tuple[State, list[str]]:
    """The tensors under the names that `model.net` has, and the file's names of those that are ignored.

    A tensor that could be of a layer inside the network is never ignored, so that loading refuses it.
    """
    head, own, origin = f"{head_name(model)}.", model.net.state_dict(), str(saved.file)
    find = partial(pretrained.network_in, saved.tensors, model.net, (head,), origin)
    found = find() or find(partial(_renamed_by_timm, model, origin))
    if found is None:
        return from_transformers(saved.tensors), []
    ignored = [found.prefix + key for key in found.tensors if key not in own and is_for_training(key)]
    tensors = {key: value for key, value in found.tensors.items() if found.prefix + key not in ignored}
    # DomainBed and Dassl keep the classifier beside the other layers.
    beside = next((start for start in ("classifier.", head) if f"{start}weight" in found.outside), None)
    if beside is None and f"{head}weight" in tensors:
        return tensors, [*ignored, *found.outside]

    inner, outer = tensors.get(f"{head}weight"), found.outside.get(f"{beside}weight")
    if inner is not None and outer is not None:
        if inner.shape[:1] == outer.shape[1:]:
            raise WeightsError(f"{origin} has two linear layers in a row, {found.prefix}{head[:-1]} and {beside}weight")
        ignored += [found.prefix + key for key in tensors if key.startswith(head)]
        tensors = {key: value for key, value in tensors.items() if not key.startswith(head)}
    for key, value in found.outside.items():
        # DomainBed registers the featurizer and the classifier again, as `network`.
        twin = re.sub(r"^network\.1\.", "classifier.", re.sub(r"^network\.0\.", "featurizer.", key))
        if beside and key.startswith(beside):
            tensors[head + key.removeprefix(beside)] = value
        elif is_for_training(key):
            ignored.append(key)
        elif not (twin != key and twin in saved.tensors and saved.tensors[twin].equal(value)):
            tensors[key] = value
    return tensors, ignored


def _renamed_by_timm(model: Backbone, origin: str, state: State) -> State:
    """Not resampled, since position embeddings of another size mean that the image size is wrong."""
    renamed = converted(model.net, origin, dict(state))
    return renamed | {key: state[key] for key in renamed if key in state and state[key].numel() != renamed[key].numel()}


def class_count(model: Backbone, state: dict[str, Tensor]) -> int | None:
    """Of the classifier among tensors that have their `own_names`."""
    weight = state.get(f"{head_name(model)}.weight")
    return len(weight) if weight is not None and weight.ndim else None


def reorder_classes(model: Backbone, order: Sequence[int]) -> None:
    """Output `order[k]` becomes output k."""
    with torch.no_grad():
        for parameter in (
            each for layer in (model.classifier, *model.further_classifiers) for each in layer.parameters()
        ):
            parameter.copy_(parameter[list(order)])


def normalise_with(model: Backbone, normalisation: Normalisation) -> None:
    model.mean, model.std = (torch.tensor(values, dtype=torch.float32).view(1, -1, 1, 1) for values in normalisation)
