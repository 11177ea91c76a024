"""`torch.compile` for a method's passes, and going on without it where it fails."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

Pass = Callable[..., Tensor]

GRAPHS_ON_THREADS = "2.13"  # an older torch asserts when a second thread records CUDA graphs


class Compiler:
    """One for each run. With `graphs`, a card replays each compiled pass as one CUDA graph."""

    def __init__(self, graphs: bool = False) -> None:
        self.seconds = 0.0  # of each pass's first call, which is nearly all compiling
        self.failure: str | None = None
        self._graphs = graphs
        self._called: set[Pass] = set()

    def begin_step(self) -> None:
        """A graph's results are overwritten when it is replayed, which torch allows once their step is over."""
        if self._graphs:
            torch.compiler.cudagraph_mark_step_begin()

    def call(self, function: Pass, *arguments: Any, **named: Any) -> Tensor:
        from torch._dynamo.exc import TorchDynamoException
        from torch._functorch import config

        if self.failure is None:
            start = time.perf_counter()
            try:
                # With the backward pass compiled at once, a failure comes before the model has changed.
                # The loop takes that pass outside autocast. Torch would assume otherwise, and round float32 layers.
                with config.patch(force_non_lazy_backward_lowering=True, backward_pass_autocast="off"):
                    return _compiled(function, self._graphs)(*arguments, **named)
            except TorchDynamoException as error:
                cause = getattr(error, "inner_exception", error)
                self.failure = f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]}"
            finally:
                self.seconds += 0 if function in self._called else time.perf_counter() - start
                self._called.add(function)
        return function(*arguments, **named)


@cache
def _compiled(function: Pass, graphs: bool) -> Pass:
    """Once in a worker, whose later trials then find their networks compiled."""
    return torch.compile(function, dynamic=False, mode="reduce-overhead" if graphs else None)
