"""Edge maps of a batch. They are made on the CPU, and ahead of the step where that pays."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from sdgbench.orchestrator.data.processes import processes
from sdgbench.orchestrator.data.stream import ahead, threads
from sdgbench.orchestrator.errors import InputError, needs_extra
from sdgbench.orchestrator.methods.base import Batch
from sdgbench.orchestrator.methods.common.download import Download
from sdgbench.perturbations.image.edges import edge_map
from sdgbench.perturbations.image.upload import upload

Map = Callable[..., Iterable[Any]]


@dataclass(frozen=True)
class _WithEdges(Batch):
    edges: Future[Tensor]


def check_installed() -> None:
    if find_spec("skimage") is None:
        raise InputError(f"edge maps need {needs_extra('augmentations')}")


def edge_views(batch: Batch, count: int = 1) -> list[Tensor]:
    """Each with draws of its own. Ask for them before any other draw from the batch's generator."""
    made = batch.edges.result() if isinstance(batch, _WithEdges) else _drawn(batch.images, count, batch.generator)(map)
    return [_like(batch.images, view) for view in made.chunk(count)]


def with_edges_ahead(steps: Iterator[list[Batch]], count: int, cores: int, is_on_card: bool) -> Iterator[list[Batch]]:
    """On a CPU the step needs the cores itself, and takes far longer than its edge maps."""
    if not (count and is_on_card):
        yield from steps
        return

    def start(batch: Batch) -> Batch:
        edges = waiters.submit(_drawn(batch.images, count, batch.generator), pool.map)
        return _WithEdges(batch.images, batch.labels, batch.generator, edges, domains=batch.domains)

    with processes(cores) as pool, threads(2) as waiters:
        yield from ahead([start(batch) for batch in parts] for parts in steps)


def _drawn(images: Tensor, count: int, generator: Generator) -> Callable[[Map], Tensor]:
    """Makes the draws now. What it returns computes the maps later and in any thread, with the given `map`."""
    seeds, download = torch.randint(2**32, (count * len(images),), generator=generator).tolist(), Download(images)
    return lambda mapping: torch.from_numpy(
        np.stack(list(mapping(edge_map, [*download.result().numpy()] * count, seeds)))
    )


def _like(images: Tensor, maps: Tensor) -> Tensor:
    return torch.empty_like(images).copy_(upload(maps[:, None], images.device))
