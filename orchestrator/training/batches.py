"""Batches from the decoded cache or a stream, augmented on the training device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import tee

import numpy as np
import torch
from torch import Generator, Tensor

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.images import Numbers, Pixels
from sdgbench.orchestrator.data.joined import source_sizes
from sdgbench.orchestrator.data.stream import Order, decoded_ahead, gathered_ahead, in_order
from sdgbench.orchestrator.methods.base import Batch, Method
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.support import heartbeat
from sdgbench.orchestrator.training import seeding
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.inputs import Framed
from sdgbench.orchestrator.training.sampling import batch_order
from sdgbench.perturbations.image.colour import random_greyscale, random_jitter
from sdgbench.perturbations.image.crop import (
    draw_boxes,
    draw_translations,
    random_flip,
    random_shift,
    resized_crop,
)
from sdgbench.perturbations.image.masks import cropped_masks, resized_masks

_TEST_BATCH = 128
_MASKED_TEST_BATCH = 16  # there are logits for every pixel


@dataclass(frozen=True)
class PlainImages:
    """The source as a method may read it: at the network's size, without the weak view."""

    source: Framed
    shape: tuple[int, int]
    cache: Cache
    device: Device

    def __len__(self) -> int:
        return len(self.source.images)

    def load(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        ((images, labels),) = _load(self.source, [(indices.numpy(), "")], self.cache, self.device)
        if images.shape[2:] != self.shape:
            images = torch.nn.functional.interpolate(images, self.shape, mode="bilinear", antialias=True)
            if self.source.images.masks is not None:
                labels = resized_masks(labels, self.shape)
        return self.device.lay_out(images), labels


def evaluation_batches(
    source: Framed, cache: Cache, device: Device, order: Order | None = None
) -> Iterator[tuple[Tensor, Tensor]]:
    size = _TEST_BATCH if source.images.masks is None else _MASKED_TEST_BATCH
    for images, labels in _load(source, order or in_order(len(source.images), size), cache, device):
        yield device.lay_out(images), labels


def training_batches(
    source: Framed,
    shape: tuple[int, int],
    recipe: Recipe,
    seed: int,
    cache: Cache,
    device: Device,
    steps: int,
    method: Method,
    start: int = 0,
    rank: int = 0,
    copies: Framed | None = None,
    most: int | None = None,
) -> Iterator[list[Batch]]:
    """For each step, the parts of its batch. The seed, the step and the recipe decide them, unless the method does.

    `most` cuts each batch short, before its images are read.
    """
    sizes, count = source_sizes(source.images), len(source.images)
    whole = batch_order(torch.from_numpy(source.images.labels), sizes, recipe, seed, range(start, steps), method)
    order, again = tee((chosen[:most], key) for chosen, key in _slice(whole, rank, recipe.replicas))
    seed = seeding.of_replica(seed, rank)
    read = _among_copies(order, count, len(copies.images) // count, seed) if copies else order
    loaded = _load_bytes(copies or source, read, cache, device)
    crops = _crops(source, recipe)
    # Bytes are a quarter of the work, and give the same values where pixels are only mirrored.
    only_mirrored = not crops and not recipe.padding and type(method).substitute is Method.substitute
    for step, ((images, labels), (indices, _)) in enumerate(zip(loaded, again, strict=True), start):
        generator = seeding.generator(seed, "weak", step)
        if only_mirrored:
            images = _as_floats(_shifted_flipped(images, recipe, generator))
        else:
            images = method.substitute(_as_floats(images), labels, torch.from_numpy(indices))
            if crops:
                images = resized_crop(images, _boxes(images, recipe, generator), shape)
            images = _shifted_flipped(images, recipe, generator)
        weak = device.lay_out(_jittered(images, recipe, generator))
        if source.images.masks is not None:
            # The same draws again, so that each mask moves with its image.
            generator = seeding.generator(seed, "weak", step)
            if crops:
                labels = cropped_masks(labels, _boxes(labels, recipe, generator), shape)
            labels = _shifted_flipped(labels[:, None], recipe, generator)[:, 0]
        views = seeding.generator(seed, "views", step)
        domains: Sequence[Tensor | None] = [None] * recipe.accumulate
        if len(sizes) > 1:
            numbers = np.cumsum(sizes).searchsorted(indices, side="right")
            domains = device.receive(torch.from_numpy(numbers)).chunk(recipe.accumulate)
        parts = zip(weak.chunk(recipe.accumulate), labels.chunk(recipe.accumulate), domains, strict=True)
        yield [Batch(seen, classes, views, domains=own) for seen, classes, own in parts]


def weak_view_batches(
    source: Framed, shape: tuple[int, int], recipe: Recipe, generator: Generator, cache: Cache, device: Device
) -> Iterator[tuple[Tensor, Tensor]]:
    """A whole set as training would see it."""
    order = ((chosen, str(generator.initial_seed())) for chosen, _ in in_order(len(source.images), _TEST_BATCH))
    for images, labels in _load(source, order, cache, device):
        if _crops(source, recipe):
            images = resized_crop(images, _boxes(images, recipe, generator), shape)
        yield device.lay_out(_jittered(_shifted_flipped(images, recipe, generator), recipe, generator)), labels


def _crops(source: Framed, recipe: Recipe) -> bool:
    return (recipe.crop_area < 1 or recipe.translation > 0) and source.framing.crop != "random"


def _boxes(images: Tensor, recipe: Recipe, generator: Generator) -> Tensor:
    height, width = images.shape[-2:]
    if recipe.translation:
        return draw_translations(len(images), height, width, recipe.translation, generator)
    return draw_boxes(len(images), height, width, recipe.crop_area, generator)


def _shifted_flipped(images: Tensor, recipe: Recipe, generator: Generator) -> Tensor:
    if recipe.padding:
        images = random_shift(images, recipe.padding, generator)
    if recipe.flip:
        images = random_flip(images, generator)
    return images


def _jittered(images: Tensor, recipe: Recipe, generator: Generator) -> Tensor:
    strengths = [recipe.brightness, recipe.contrast, recipe.saturation, recipe.hue]
    if any(strengths):
        images = random_jitter(images, strengths if any(strengths[2:]) else strengths[:2], generator)
    return random_greyscale(images, recipe.grey_chance, generator) if recipe.grey_chance else images


def _among_copies(order: Order, count: int, versions: int, seed: int) -> Order:
    """Each of `count` images is replaced by one of its versions, of which the first is itself."""
    for chosen, key in order:
        drawn = torch.randint(versions, chosen.shape, generator=seeding.generator(seed, f"copies {key}", 0))
        yield chosen + count * drawn.numpy(), key


def _slice(order: Order, rank: int, replicas: int) -> Order:
    """A replica reads only its own images of each batch."""
    for chosen, key in order:
        yield chosen.reshape(replicas, -1)[rank], f"{key} {rank}" if rank else key


def _load(source: Framed, order: Order, cache: Cache, device: Device) -> Iterator[tuple[Tensor, Tensor]]:
    """Images in [0, 1] and their labels or masks, on the device."""
    return ((_as_floats(images), labels) for images, labels in _load_bytes(source, order, cache, device))


def _as_floats(images: Tensor) -> Tensor:
    return images.float().div_(255)


def _load_bytes(source: Framed, order: Order, cache: Cache, device: Device) -> Iterator[tuple[Tensor, Tensor]]:
    order, again = tee(order)
    if source.images.masks is None:
        labels = (device.receive(torch.from_numpy(source.images.labels[chosen])) for chosen, _ in again)
    else:
        masks = _pixels(Framed(source.images.masks, source.framing), again, cache, device)
        labels = (batch[:, 0].long() for batch in masks)
    return zip(_pixels(source, order, cache, device), labels, strict=True)


def _pixels(source: Framed, order: Order, cache: Cache, device: Device) -> Iterator[Tensor]:
    """Bytes on the device. A cached set stays there, if the device has room."""

    def staged(_: Numbers, pixels: Pixels) -> Tensor:
        return device.staged(torch.from_numpy(pixels))

    cached = cache.decoded(*source)
    if cached is None:
        batches = decoded_ahead(*source, order, cache.workers, staged)
    elif (held := device.held(source, cached)) is not None:
        batches = (held[device.receive(torch.from_numpy(chosen))] for chosen, _ in order)
    elif device.type == "cuda":
        batches = gathered_ahead(cached, order, cache.workers, staged)
    else:
        batches = (torch.from_numpy(cached[chosen]) for chosen, _ in order)
    for pixels in batches:
        heartbeat.beat()
        # One layout from every source, since it decides the order in which sums are rounded.
        yield device.receive(pixels).contiguous()
