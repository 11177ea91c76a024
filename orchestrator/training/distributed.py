"""A run's replicas: copies of its method that each take a slice of every batch, and step together.

The model is not wrapped in `DistributedDataParallel`, which expects to be entered through `forward`. Our methods call
parts of the network, and take gradients of their own.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.base import Method
from sdgbench.orchestrator.methods.common.inner import Auxiliary
from sdgbench.orchestrator.spec import digest

Losses = dict[str, list[Tensor]]  # of each part of a batch, by name

_GROUP: ContextVar[Any] = ContextVar("group", default=None)


class ReplicaLostError(Exception):
    pass


@contextmanager
def as_replica(group: Any) -> Iterator[None]:
    """A trainer that this thread builds is one member of this process group of `torch.distributed`."""
    token = _GROUP.set(group)
    try:
        yield
    finally:
        _GROUP.reset(token)


def replicas_of(method: Method, count: int) -> "Replicas":
    own_optimisers = [module.optimiser for module in method.modules() if isinstance(module, Auxiliary)]
    if (group := _GROUP.get()) is not None:
        return Connected(method, group, own_optimisers)
    if count > 1 and own_optimisers:
        raise InputError(
            f"{method.name} steps an optimiser of its own inside a batch, so its replicas cannot take turns in one "
            "process. Train it with `sdgbench run --executor ray`, or with recipe.replicas=1."
        )
    return Replicas(method, count)


class Replicas:
    """All in this process, where they take turns with one model. Most runs have just one."""

    def __init__(self, method: Method, count: int) -> None:
        self._method = method
        self.ranks = list(reversed(range(count)))  # the first goes last, since its running statistics are kept

    def turns(self) -> Iterator[int]:
        """The ranks that this process computes in a step."""
        before = [(buffer, buffer.clone()) for buffer in self._method.buffers()] if len(self.ranks) > 1 else []
        for rank in self.ranks:
            yield rank
            for buffer, value in before if rank else ():
                buffer.copy_(value)

    def start_together(self, save: Callable[[], dict[str, Any]], load: Callable[[dict[str, Any]], None]) -> None:
        """Give every replica the first one's state, which may come from a checkpoint."""

    def combine(self, trained: Sequence[nn.Parameter], losses: Losses) -> None:
        """Before the optimiser's step: sum the gradients, average the losses, and keep the first one's buffers."""
        if (count := len(self.ranks)) == 1:
            return
        if any(len(parts) != len(losses["total"]) for parts in losses.values()):
            raise self._other_names()
        for parts in losses.values():
            parts[:] = torch.stack(parts).float().view(count, -1).mean(0).unbind()

    def _other_names(self) -> InputError:
        return InputError(f"{self._method.name} must return losses of the same names for every part of a batch")


class Connected(Replicas):
    """This process is one of them."""

    def __init__(self, method: Method, group: Any, own_optimisers: Iterable[torch.optim.Optimizer]) -> None:
        self._method, self._group = method, group
        self.ranks = [group.rank()]
        self._has_started = False
        for optimiser in own_optimisers:
            optimiser.register_step_pre_hook(self._average_gradients)

    def start_together(self, save: Callable[[], dict[str, Any]], load: Callable[[dict[str, Any]], None]) -> None:
        if self._has_started:
            return
        self._has_started, is_first = True, self.ranks == [0]
        file = io.BytesIO()
        if is_first:
            torch.save(save(), file)
        self._from_first(size := torch.tensor([file.tell()]))
        content = file.getbuffer() if is_first else bytearray(int(size))
        self._from_first(torch.frombuffer(content, dtype=torch.uint8))
        if not is_first:
            load(torch.load(io.BytesIO(content), "cpu", weights_only=True))

    def combine(self, trained: Sequence[nn.Parameter], losses: Losses) -> None:
        gradients = self._gradients(trained, {name: len(parts) for name, parts in losses.items()})
        for parts in losses.values():
            parts[:] = [loss.float() / self._group.size() for loss in parts]
        _joined([*gradients, *(loss for name in sorted(losses) for loss in losses[name])], self._sum)
        _joined(list(self._method.buffers()), self._from_first)

    def _average_gradients(self, optimiser: torch.optim.Optimizer, *arguments: object) -> None:
        gradients = self._gradients([each for group in optimiser.param_groups for each in group["params"]], {})
        _joined(gradients, self._sum)
        for gradient in gradients:
            gradient /= self._group.size()

    def _gradients(self, parameters: Sequence[nn.Parameter], loss_counts: dict[str, int]) -> list[Tensor]:
        """Of the parameters that any replica reached. The others must stay without one, or they would decay.

        This is agreed on the CPU, so nothing waits for a GPU.
        """
        names = int(digest(loss_counts)[:8], 16)
        self._sum(told := torch.tensor([names, *(each.grad is not None for each in parameters)]))
        all_names, *reached = told.tolist()
        if all_names != names * self._group.size():
            raise self._other_names()
        for parameter, is_reached in zip(parameters, reached, strict=True):
            if is_reached and parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        return [parameter.grad for parameter in parameters if parameter.grad is not None]

    def _sum(self, tensor: Tensor) -> None:
        _exchange(partial(self._group.allreduce, [tensor]))

    def _from_first(self, tensor: Tensor) -> None:
        _exchange(partial(self._group.broadcast, tensor, 0))


def _exchange(start: Callable[[], Any]) -> None:
    try:
        start().wait()
    except RuntimeError as error:
        raise ReplicaLostError(f"a replica could not reach the others: {error}") from error


@torch.no_grad()
def _joined(tensors: Sequence[Tensor], exchange: Callable[[Tensor], None]) -> None:
    """Exchange them in place, as one message for each type."""
    for kind in dict.fromkeys((tensor.dtype, tensor.device) for tensor in tensors):
        alike = [tensor for tensor in tensors if (tensor.dtype, tensor.device) == kind]
        exchange(flat := torch.cat([tensor.reshape(-1) for tensor in alike]))
        for tensor, part in zip(alike, flat.split([tensor.numel() for tensor in alike]), strict=True):
            tensor.copy_(part.view(tensor.shape))
