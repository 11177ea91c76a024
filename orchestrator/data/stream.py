"""Reading batches ahead of their use, in memory that does not grow with the set."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageSet, Numbers, Pixels
from sdgbench.orchestrator.data.joined import Decoded

_AHEAD = 2  # batches

T = TypeVar("T")
Order = Iterable[tuple[Numbers, str]]  # each batch's images, and the seed of their random crops


def in_order(count: int, batch_size: int) -> Order:
    return ((np.arange(start, min(start + batch_size, count)), "") for start in range(0, count, batch_size))


def ahead(batches: Iterable[T]) -> Iterator[T]:
    """The same batches, each drawn from the iterable a little before it is given out."""
    waiting: deque[T] = deque()
    for batch in batches:
        waiting.append(batch)
        if len(waiting) > _AHEAD:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


@contextmanager
def threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """Work that has not begun when the block ends is dropped."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def streamed(images: ImageSet, framing: Framing, order: Order, workers: int) -> Iterator[tuple[Numbers, Pixels]]:
    return decoded_ahead(images, framing, order, workers, lambda indices, pixels: (indices, pixels))


def decoded_ahead(
    images: ImageSet, framing: Framing, order: Order, workers: int, finish: Callable[[Numbers, Pixels], T]
) -> Iterator[T]:
    """What `finish` makes of each batch's indices and pixels. The workers call it too.

    They are threads: Pillow releases the interpreter's lock, and processes would each copy the index.
    """

    def decode(index: int, seed: str, place: Pixels) -> None:
        place[:] = framing.apply(images.open(index), f"{seed} {index}", images.is_mask)

    def finished(indices: Numbers, pixels: Pixels, decoding: list[Future[None]]) -> T:
        for future in decoding:
            future.result()
        return finish(indices, pixels)

    def start(indices: Numbers, seed: str) -> Future[T]:
        pixels = np.empty((len(indices), 1 if images.is_mask else 3, framing.height, framing.width), np.uint8)
        decoding = [pool.submit(decode, int(index), seed, place) for index, place in zip(indices, pixels, strict=True)]
        return pool.submit(finished, indices, pixels, decoding)

    with threads(workers) as pool:
        for batch in ahead(start(*each) for each in order):
            yield batch.result()


def gathered_ahead(cached: Decoded, order: Order, workers: int, finish: Callable[[Numbers, Pixels], T]) -> Iterator[T]:
    """As `decoded_ahead`, from a decoded set, which may have to be read from disk."""
    with threads(workers) as pool:
        for batch in ahead(pool.submit(lambda chosen: finish(chosen, cached[chosen]), chosen) for chosen, _ in order):
            yield batch.result()
