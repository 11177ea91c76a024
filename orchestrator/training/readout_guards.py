"""Keeps a readout from harming the run that it shares with other rows: it cannot change training, and fails alone."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import ReadoutPart
from sdgbench.orchestrator.readouts.base import Average, ObservedRun, Readout
from sdgbench.orchestrator.registry.catalog import AVERAGE, AVERAGES
from sdgbench.orchestrator.runs import readouts

_SHIPPED = Readout.__module__.removesuffix("base")
_MODULES_OWN = frozenset(vars(nn.Module()))  # among them, the dicts of its tensors, layers and hooks


class ReadoutError(Exception):
    def __init__(self, message: str, key: str) -> None:
        super().__init__(message)
        self.key = key


@contextmanager
def failing_alone(part: ReadoutPart) -> Iterator[None]:
    """Around a readout's own code. A full GPU is the whole trial's failure, which is retried with more of it."""
    try:
        with torch.set_grad_enabled(torch.is_grad_enabled()):
            yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise ReadoutError(f"{part.name}: {cause}", part.key) from error


def is_users(readout: type[Readout]) -> bool:
    return not readout.__module__.startswith(_SHIPPED)


def contiguous(model: Backbone) -> Backbone:
    """A user's code may `view` weights and maps, which channels-last does not allow."""
    model.to(memory_format=torch.contiguous_format)
    return model


class StandIns:
    """Lends out a module with copies in place of its tensors, and undoes whatever is done to it meanwhile."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        # The same ones each time, so that a borrower who keeps a `state_dict` sees it follow training.
        self._copies = WeakTensorKeyDictionary()

    @contextmanager
    def lent(self) -> Iterator[None]:
        with ExitStack() as undo:
            for attributes in map(vars, self._module.modules()):
                inner = [value for name in _MODULES_OWN if isinstance(value := attributes.get(name), dict)]
                for each in (attributes, *inner):
                    undo.callback(_restore_items, each, dict(each))
            for tensor in chain(self._module.parameters(), self._module.buffers()):
                if tensor.is_leaf:
                    undo.callback(_restore_tensor, tensor, tensor.data, tensor.requires_grad, tensor.grad)
                    tensor.data, tensor.grad = self._copy(tensor), None
            yield

    def _copy(self, tensor: Tensor) -> Tensor:
        copy: Tensor | None = self._copies.get(tensor)
        if copy is None or (copy.shape, copy.dtype) != (tensor.shape, tensor.dtype):
            copy = self._copies[tensor] = torch.empty_like(tensor, memory_format=torch.contiguous_format)
        return copy.copy_(tensor.data)


def _restore_items(changed: dict[Any, Any], before: dict[Any, Any]) -> None:
    """In place, since a hook's handle refers to its dict."""
    if list(changed) != list(before):
        changed.clear()
    changed.update(before)


def _restore_tensor(tensor: Tensor, data: Tensor, requires_grad: bool, grad: Tensor | None) -> None:
    tensor.grad = None
    tensor.data, tensor.requires_grad, tensor.grad = data, requires_grad, grad


class _ContiguousRun:
    """An `ObservedRun` for a user's average."""

    def __init__(self, run: ObservedRun) -> None:
        self._run, self.method, self.steps, self.validation_loss = run, run.method, run.steps, run.validation_loss

    def copy(self, model: Backbone) -> Backbone:
        return contiguous(self._run.copy(model))

    def training_images(self, batches: int) -> Iterator[Tensor]:
        return (images.contiguous() for images in self._run.training_images(batches))


class GuardedAverage:
    """Calls an average. A user's is only lent the method, which costs a copy of its weights at each step."""

    def __init__(self, part: ReadoutPart, run: ObservedRun) -> None:
        self._part, self._run = part, run
        self._stand_ins = StandIns(run.method) if is_users(AVERAGES[part.name]) else None
        with self._guarded():
            self._average: Average = readouts.build(AVERAGE, part, _ContiguousRun(run) if self._stand_ins else run)

    def observe(self, step: int, trained: Backbone) -> None:
        with self._guarded():
            self._average.observe(step, trained)

    def model(self, trained: Backbone) -> Backbone:
        with self._guarded():
            model: object = self._average.model(trained)
            if not isinstance(model, Backbone):
                raise InputError(f"model must return a network, as `self.run.copy` does, and returned {model!r:.40}")
            is_lent = not set(model.parameters()).isdisjoint(self._run.method.parameters())
            return self._run.copy(model) if is_lent else model

    def findings(self) -> dict[str, float]:
        with self._guarded():
            return {name: float(value) for name, value in self._average.findings().items()}

    def state_dict(self) -> dict[str, Any]:
        with self._guarded():
            return self._average.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        with self._guarded():
            self._average.load_state_dict(state)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._stand_ins:
                stack.enter_context(self._stand_ins.lent())
            stack.enter_context(failing_alone(self._part))
            yield
