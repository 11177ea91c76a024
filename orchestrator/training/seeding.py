"""Random streams.

Each purpose has its own, so one seed gives every method the same initial head, batch order and weak view. A stream is
seeded afresh at each step, so nothing that one step draws can shift another's.
"""

import random

import numpy as np
import torch

from sdgbench.orchestrator.spec import digest


def generator(seed: int, purpose: str, step: int) -> torch.Generator:
    return torch.Generator().manual_seed(_derived(seed, purpose, step))


def seed_globally(seed: int, purpose: str, step: int = 0) -> None:
    """For modules, which draw from torch's global generators, and plugins, which may draw from any."""
    derived = _derived(seed, purpose, step)
    torch.manual_seed(derived)
    random.seed(derived)
    np.random.seed(derived % 2**32)


def of_replica(seed: int, rank: int) -> int:
    """The seed of a replica's own draws."""
    return _derived(seed, "replica", rank) if rank else seed


def of_source(seed: int, number: int) -> int:
    """The seed of the order of one of several sources."""
    return _derived(seed, "source", number)


def _derived(seed: int, purpose: str, step: int) -> int:
    return int(digest([seed, purpose, step]), 16)
