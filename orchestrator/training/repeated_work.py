"""What a worker's runs would each work out anew, with the same result: their first network, and its size."""

from collections.abc import Callable, Hashable
from copy import deepcopy

import torch
from torch import Tensor

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.evaluation.network_size import network_size

_MOST_SEEDS = 10


class PretrainedStarts:
    """Keeps the latest pretrained network, and for each seed the tensors that it drew, such as its classifier's.

    Building one draws every weight at random first. That cannot be left out, since all later draws would change.
    """

    def __init__(self) -> None:
        self._key: Hashable = None
        # By the generator's state before: its state afterwards, and the tensors that differ from the kept network's.
        self._drawn: dict[bytes, tuple[Tensor, dict[str, Tensor]]] = {}

    def get(self, key: Hashable, build: Callable[[], Backbone]) -> Backbone:
        """As `build` gives it, which may depend only on `key` and on torch's generator on the CPU."""
        before = torch.get_rng_state().numpy().tobytes()
        if key == self._key and before in self._drawn:
            after, own = self._drawn[before]
            model = deepcopy(self._kept)
            model.load_state_dict(own, strict=False)
            torch.set_rng_state(after)
            return model
        model = build()
        if key != self._key:
            self._key, self._drawn = key, {}
            self._kept: Backbone = deepcopy(model)
        if len(self._drawn) < _MOST_SEEDS:
            kept = self._kept.state_dict()
            own = {name: each.clone() for name, each in model.state_dict().items() if not each.equal(kept[name])}
            self._drawn[before] = torch.get_rng_state(), own
        return model


class NetworkSizes:
    """Counting FLOPs takes a slow pass through the network."""

    def __init__(self) -> None:
        self._sizes: dict[tuple[object, ...], dict[str, float]] = {}

    def get(self, model: Backbone, method: str, shape: tuple[int, int]) -> dict[str, float]:
        if not model.is_ordinary:  # its printed layers need not say all that it computes
            return network_size(model, shape)
        key = type(model), method, shape, str(model), tuple(each.shape for each in model.net.parameters())
        if key not in self._sizes:
            self._sizes[key] = network_size(model, shape)
        return self._sizes[key]
