"""Batches from the decoded cache or a stream, augmented on the training device."""

from collections.abc import Iterator

import torch
from torch import Generator, Tensor

from orchestrator.benchmarks.recipe import Recipe
from orchestrator.data.cache import Cache
from orchestrator.data.stream import Order, in_order, streamed
from orchestrator.methods.base import Batch
from orchestrator.training import streams
from orchestrator.training.device import Device
from orchestrator.training.inputs import Framed
from perturbations.image.colour import random_jitter
from perturbations.image.crop import random_crop, random_flip, random_shift

_TEST_BATCH = 128


def evaluation_batches(source: Framed, cache: Cache, device: Device) -> Iterator[tuple[Tensor, Tensor]]:
    for images, labels in _load(source, in_order(len(source.images), _TEST_BATCH), cache, device):
        yield device.lay_out(images), labels


def training_batches(
    source: Framed, shape: tuple[int, int], recipe: Recipe, seed: int, cache: Cache, device: Device
) -> Iterator[list[Batch]]:
    """For each step, the parts of its batch. They depend on nothing but the seed, the step and the recipe."""
    loaded = _load(source, _shuffled(len(source.images), recipe, seed), cache, device, resident=device.type == "cuda")
    for step, (images, labels) in enumerate(loaded):
        generator = streams.generator(seed, "weak", step)
        if recipe.crop_area < 1 and source.framing.crop != "random":
            images = random_crop(images, shape, recipe.crop_area, generator)
        weak = device.lay_out(_shifted_flipped_jittered(images, recipe, generator))
        views = streams.generator(seed, "views", step)
        parts = zip(weak.chunk(recipe.accumulate), labels.chunk(recipe.accumulate), strict=True)
        yield [Batch(*part, views) for part in parts]


def _shifted_flipped_jittered(images: Tensor, recipe: Recipe, generator: Generator) -> Tensor:
    if recipe.padding:
        images = random_shift(images, recipe.padding, generator)
    if recipe.flip:
        images = random_flip(images, generator)
    if recipe.brightness or recipe.contrast:
        images = random_jitter(images, [recipe.brightness, recipe.contrast], generator)
    return images


def _shuffled(count: int, recipe: Recipe, seed: int) -> Order:
    for step in range(recipe.total_steps(count)):
        epoch, place = divmod(step, count // recipe.batch_size)
        if place == 0:
            order = torch.randperm(count, generator=streams.generator(seed, "order", epoch)).numpy()
        yield order[place * recipe.batch_size : (place + 1) * recipe.batch_size], f"{seed} {step}"


def _load(
    source: Framed, order: Order, cache: Cache, device: Device, resident: bool = False
) -> Iterator[tuple[Tensor, Tensor]]:
    """Images in [0, 1] and their labels, on the device. With `resident`, a cached set is copied there once."""
    cached = cache.decoded(*source)
    if cached is None:
        batches = ((chosen, torch.from_numpy(pixels)) for chosen, pixels in streamed(*source, order, cache.workers))
    elif resident:
        held = torch.tensor(cached, device=device.type)
        batches = ((chosen, held[device.receive(torch.from_numpy(chosen))]) for chosen, _ in order)
    else:
        batches = ((chosen, torch.from_numpy(cached[chosen])) for chosen, _ in order)
    for chosen, pixels in batches:
        # One layout from every source, since it decides the order in which sums are rounded.
        yield device.receive(pixels).contiguous() / 255, device.receive(torch.from_numpy(source.images.labels[chosen]))
