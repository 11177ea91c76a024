"""A test set as an adapter meets it: shuffled, without labels, and with a model of its own."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.images import Numbers, Pixels
from sdgbench.orchestrator.data.stream import in_order, streamed
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import ReadoutPart
from sdgbench.orchestrator.readouts.base import Adapter
from sdgbench.orchestrator.readouts.batch_norm import batch_norms
from sdgbench.orchestrator.registry.catalog import ADAPT, ADAPTERS
from sdgbench.orchestrator.runs import readouts
from sdgbench.orchestrator.support import heartbeat
from sdgbench.orchestrator.training import seeding
from sdgbench.orchestrator.training.batches import evaluation_batches
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.inputs import Framed
from sdgbench.orchestrator.training.readout_guards import contiguous, failing_alone, is_users

_CHUNK = 128  # images that are decoded at a time


@dataclass(frozen=True)
class Adaptation:
    part: ReadoutPart
    copy: Callable[[Backbone], Backbone]
    seed: int

    def adapter(self, model: Backbone) -> Adapter:
        """A new one, which has seen nothing."""
        name = self.part.name
        own = self.copy(model).eval().requires_grad_(False)
        if is_users(ADAPTERS[name]):
            own = contiguous(own)
        seeding.seed_globally(self.seed, "adaptation")
        with failing_alone(self.part):
            if "batch norm" in ADAPTERS[name].needs and not batch_norms(model):
                raise InputError("it needs batch norm, and this run's network has none")
            adapter: Adapter = readouts.build(ADAPT, self.part, own)
            if not isinstance(adapter.batch_size, int) or adapter.batch_size < 1:
                raise InputError(f"its batch_size is {adapter.batch_size!r}, and not a count of images")
        return adapter

    def logits(
        self, model: Backbone, source: Framed, order: Numbers, cache: Cache, device: Device
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Of each batch in the `shuffled` order, with the labels that the adapter did not see."""
        adapter = self.adapter(model)
        # A last batch of one image would have no statistics, so it joins the one before.
        batches = np.split(order, range(adapter.batch_size, len(order) - 1, adapter.batch_size))
        for images, labels in evaluation_batches(source, cache, device, [(batch, "") for batch in batches]):
            shape = [len(images), model.classes, *(images.shape[2:] if model.segments else ())]
            with failing_alone(self.part), torch.enable_grad(), device.autocast():
                logits: object = adapter.predict(images.contiguous() if is_users(type(adapter)) else images)
                if not isinstance(logits, Tensor) or list(logits.shape) != shape:
                    found = f"the shape {list(logits.shape)}" if isinstance(logits, Tensor) else type(logits).__name__
                    raise InputError(f"predict must return logits of the shape {shape}, and returned {found}")
            yield logits.detach().to(images.device), labels


def shuffled(source: Framed, cache: Cache, seed: int) -> Numbers:
    """An order that follows from the seed and the pixels, so that it is the same however the files are named."""
    cached = cache.decoded(*source)
    chunks = streamed(*source, in_order(len(source.images), _CHUNK), cache.workers)
    images = (image for _, chunk in chunks for image in chunk) if cached is None else cached
    return order_by_pixels(images, source.images.labels, seed)


def order_by_pixels(images: Iterable[Pixels], labels: Numbers, seed: int) -> Numbers:
    hashed, ranks = partial(hashlib.blake2b, digest_size=16, key=str(seed).encode()), []
    for image, label in zip(images, labels, strict=True):
        heartbeat.beat()
        # The label only orders equal images, which no adapter can tell apart.
        ranks.append((hashed(image.tobytes()).digest(), label))
    return np.array(sorted(range(len(ranks)), key=ranks.__getitem__), np.int64)
