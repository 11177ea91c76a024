"""Decoding batches ahead of their use, in memory that does not grow with the set."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageSet, Numbers, Pixels

_AHEAD = 2  # batches

Order = Iterable[tuple[Numbers, str]]  # each batch's images, and the seed of their random crops


def in_order(count: int, batch_size: int) -> Order:
    return ((np.arange(start, min(start + batch_size, count)), "") for start in range(0, count, batch_size))


def streamed(images: ImageSet, framing: Framing, order: Order, workers: int) -> Iterator[tuple[Numbers, Pixels]]:
    """The workers are threads: Pillow releases the interpreter's lock, and processes would each copy the index."""

    def decode(index: int, seed: str) -> Pixels:
        return framing.apply(images.open(index), f"{seed} {index}", images.is_mask)

    def finished() -> tuple[Numbers, Pixels]:
        indices, decoding = waiting.popleft()
        return indices, np.stack([future.result() for future in decoding])

    waiting: deque[tuple[Numbers, list[Future[Pixels]]]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for indices, seed in order:
            waiting.append((indices, [pool.submit(decode, int(index), seed) for index in indices]))
            if len(waiting) > _AHEAD:
                yield finished()
        while waiting:
            yield finished()
    finally:
        pool.shutdown(cancel_futures=True)
