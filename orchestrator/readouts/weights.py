"""Running means of a model's weights."""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor, nn

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.readouts.base import Average, ObservedRun


class FloatTensors:
    """A model's parameters and the buffers that can be averaged, such as batch norm's statistics."""

    def __init__(self, model: nn.Module) -> None:
        # Walking the modules at every step would cost more than a GPU's update. A layer may replace its buffers.
        self._places = [
            (module, name)
            for module in model.modules()
            for name, tensor in chain(module.named_parameters(recurse=False), module.named_buffers(recurse=False))
            if tensor.is_floating_point()
        ]

    def get(self) -> list[Tensor]:
        return [getattr(module, name) for module, name in self._places]

    @torch.no_grad()
    def set(self, values: Sequence[Tensor]) -> None:
        for tensor, value in zip(self.get(), values, strict=True):
            tensor.copy_(value)


@torch.no_grad()
def blended(mean: list[Tensor], new: Sequence[Tensor], share: float) -> list[Tensor]:
    """The mean after it has moved by a share of the way to `new`, in place. An empty one becomes a copy of `new`."""
    if not mean:
        return [tensor.detach().clone() for tensor in new]
    torch._foreach_lerp_(mean, list(new), share)
    return mean


class RunningAverage(Average):
    """Moves towards the trained weights after each step."""

    def __init__(self, run: ObservedRun) -> None:
        super().__init__(run)
        self._mean: list[Tensor] = []
        self._trained: FloatTensors | None = None

    def share(self, step: int) -> float | None:
        """That of this step's weights in the average, or None if averaging has not begun."""
        raise NotImplementedError

    def observe(self, step: int, trained: Backbone) -> None:
        if self._trained is None:
            self._trained = FloatTensors(trained)
            self._mean = placed_as(self._trained.get(), self._mean)
        if (share := self.share(step)) is not None:
            self._mean = blended(self._mean, self._trained.get(), share)

    def model(self, trained: Backbone) -> Backbone:
        averaged = self.run.copy(trained)
        if self._mean:
            FloatTensors(averaged).set(self._mean)
        return averaged

    def state_dict(self) -> dict[str, list[Tensor]]:
        return {"mean": self._mean}

    def load_state_dict(self, state: dict[str, list[Tensor]]) -> None:
        self._mean, self._trained = state["mean"], None


def placed_as(trained: Sequence[Tensor], saved: Sequence[Tensor]) -> list[Tensor]:
    """A checkpoint's tensors, on the device and in the layout of the trained ones."""
    pairs = zip(trained, saved, strict=True) if saved else ()
    return [torch.empty_like(like).copy_(value) for like, value in pairs]
