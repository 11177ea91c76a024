"""Loading a whole trained network, with its classifier, from what training programs save."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sdgbench.models import weights as pretrained
from sdgbench.models.backbone import Backbone, Normalisation
from sdgbench.models.weights import WeightsError

# Where DomainBed, Dassl and Lightning keep the network inside their own module.
_BODIES = "featurizer.network.", "featurizer.", "backbone.", "model.", "net."
# What DomainBed's algorithms keep for training, and do not predict with.
_FOR_TRAINING = re.compile(r"(update_count|q|ema)$|(discriminator|class_embeddings|cdpl)\.")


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

    def trained_domains(self, dataset: str, domains: Collection[str]) -> list[str]:
        """Those of the dataset that the file says it was trained on. DomainBed numbers its folders in sorted order."""
        stated = self.others.get("args")
        if not isinstance(stated, dict) or not isinstance(stated.get("test_envs"), list):
            return []
        if str(stated.get("dataset")).lower() != dataset.replace("-", ""):
            return []
        return [name for number, name in enumerate(sorted(domains)) if number not in stated["test_envs"]]


def read_saved(file: Path, entry: str | None = None) -> Saved:
    """Runs none of the file's code."""
    content = pretrained.contents(file)
    others = content if isinstance(content, dict) else {}
    if entry is not None:
        if not isinstance(others.get(entry), dict):
            raise WeightsError(
                f"{file} has no entry {entry!r} with tensors. It has: {', '.join(map(str, [*others][:9]))}"
            )
        # torchvision's average of a model also counts its updates.
        content = {name: value for name, value in others[entry].items() if name != "n_averaged"}
    return Saved(file, pretrained.named_tensors(content, file), others)


def head_name(model: Backbone) -> str:
    """That of the classifier inside `net`."""
    return next(str(name) for name, module in model.net.named_modules() if module is model.classifier)


def own_names(model: Backbone, saved: Saved) -> dict[str, Tensor]:
    """The tensors under the names that `model.net` has."""
    state, own, head = saved.tensors, model.net.state_dict(), head_name(model)
    first = next(name for name in own if not name.startswith(f"{head}."))
    body = next((body for body in _BODIES if body + first in state and first not in state), None)
    if body is None:
        return state
    renamed = {}
    for name, tensor in state.items():
        # DomainBed registers the featurizer and the classifier again, as `network`.
        twin = re.sub(r"^network\.1\.", "classifier.", re.sub(r"^network\.0\.", "featurizer.", name))
        if not _FOR_TRAINING.match(name) and not (twin != name and twin in state and torch.equal(state[twin], tensor)):
            new = f"{head}.{name.removeprefix('classifier.')}" if name.startswith("classifier.") else name
            renamed[new.removeprefix(body)] = tensor
    return renamed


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
