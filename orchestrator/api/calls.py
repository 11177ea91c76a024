"""A call from Python: the host's settings change no result, and the call changes none of the host's settings."""

import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch

from sdgbench.orchestrator.support import host
from sdgbench.orchestrator.support.offline import keep_offline

T = TypeVar("T")

# The catalogs of parts and the global generators belong to the whole process, so threads take turns.
_TURN = threading.RLock()

_backends: Any = torch.backends
# As a new process has them, and so a Ray worker. A precision is inherited from those before it.
_FLAGS = [
    (_backends.cudnn, "enabled", True),
    (_backends.cudnn, "benchmark", False),
    (_backends.cudnn, "deterministic", False),
    (_backends.mkldnn, "enabled", True),
    (_backends, "fp32_precision", "none"),
    (_backends.cudnn, "fp32_precision", "none"),
    (_backends.cudnn.conv, "fp32_precision", "tf32"),
    (_backends.cudnn.rnn, "fp32_precision", "tf32"),
    (_backends.cuda.matmul, "fp32_precision", "none"),
    (_backends.mkldnn.conv, "fp32_precision", "none"),
    (_backends.mkldnn.matmul, "fp32_precision", "none"),
]


@contextmanager
def isolated_call() -> Iterator[None]:
    with _TURN, host.left_as_it_was(), _generators_kept(), _torch_defaults():
        keep_offline()
        yield


@contextmanager
def training_state_kept() -> Iterator[None]:
    """For a user's code that runs between two steps of a training: its draws and its switches reach no result."""
    state = random.getstate()
    try:
        with _generators_kept(), _torch_defaults():
            yield
    finally:
        random.setstate(state)


@contextmanager
def _generators_kept() -> Iterator[None]:
    # Reading a card's generator would start CUDA. Until then, its whole state is the seed that waits for it.
    started, seed, numpy_state = torch.cuda.is_initialized(), torch.initial_seed(), np.random.get_state(legacy=False)
    cpu_state, card_states = torch.get_rng_state(), torch.cuda.get_rng_state_all() if started else []
    try:
        yield
    finally:
        if not started and torch.initial_seed() != seed:
            torch.cuda.manual_seed_all(seed)
        torch.cuda.set_rng_state_all(card_states)
        torch.set_rng_state(cpu_state)
        np.random.set_state(numpy_state)


@contextmanager
def _torch_defaults() -> Iterator[None]:
    with ExitStack() as held:

        def hold(read: Callable[[], T], write: Callable[[T], object], value: T) -> None:
            """Writes only what differs, since writing one flag may change others."""

            def ensure(wanted: T) -> None:
                if read() != wanted:
                    write(wanted)

            held.callback(ensure, read())
            ensure(value)

        def hold_attribute(owner: object, name: str, value: object) -> None:
            hold(partial(getattr, owner, name), partial(setattr, owner, name), value)

        hold(torch.get_num_threads, torch.set_num_threads, torch.get_num_threads())
        hold(torch.get_default_dtype, torch.set_default_dtype, torch.float32)
        hold(_determinism, _set_determinism, (False, False))
        # These two older switches cannot be read once the host has used the newer `fp32_precision`.
        with suppress(RuntimeError):
            hold(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest")
        with suppress(RuntimeError):
            hold_attribute(_backends.cudnn, "allow_tf32", True)
        for flag in _FLAGS:
            hold_attribute(*flag)
        if compiler := sys.modules.get("torch._dynamo.config"):  # importing it takes seconds
            hold_attribute(compiler, "recompile_limit", compiler.recompile_limit)
        held.enter_context(torch.inference_mode(False))
        held.enter_context(torch.enable_grad())
        if torch.get_default_device().type != "cpu":
            held.enter_context(torch.device("cpu"))
        for device in filter(torch.is_autocast_enabled, ["cpu", "cuda"]):
            # Only the outermost autocast empties the cache of cast weights, which would go stale after one step.
            held.enter_context(torch.autocast(device, enabled=False, cache_enabled=False))
        yield


def _determinism() -> tuple[bool, bool]:
    return torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()


def _set_determinism(setting: tuple[bool, bool]) -> None:
    torch.use_deterministic_algorithms(setting[0], warn_only=setting[1])
