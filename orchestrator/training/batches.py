"""Batches from the decoded cache, augmented on the training device."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from orchestrator.benchmarks.recipe import Recipe
from orchestrator.data.cache import decoded
from orchestrator.data.images import ImageSet
from orchestrator.methods.base import Batch
from orchestrator.training import streams
from orchestrator.training.device import Device
from perturbations.image.crop import weak_view

_MOST_RESIDENT_BYTES = 2**30


class CachedImages:
    def __init__(self, images: ImageSet, size: int, cache: Path, device: Device, resident: bool = False) -> None:
        """With `resident`, a set of modest size is copied to the device once, instead of batch by batch."""
        self._pixels = decoded(images, size, cache)
        self._labels = torch.tensor(images.labels)
        self._device = device
        fits = resident and self._pixels.nbytes <= _MOST_RESIDENT_BYTES
        self._resident = torch.tensor(self._pixels, device=device.type) if fits else None

    def __len__(self) -> int:
        return len(self._labels)

    def take(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Images in [0, 1] and their labels, on the device."""
        if self._resident is None:
            pixels = torch.from_numpy(self._pixels[indices.numpy()]).to(self._device.type)
        else:
            pixels = self._resident[indices.to(self._device.type, non_blocking=True)]
        return pixels / 255, self._labels[indices].to(self._device.type, non_blocking=True)

    def in_order(self, batch_size: int) -> Iterator[tuple[Tensor, Tensor]]:
        for indices in torch.arange(len(self)).split(batch_size):
            images, labels = self.take(indices)
            yield self._device.lay_out(images), labels

    def training_batch(self, recipe: Recipe, seed: int, step: int) -> Batch:
        """The batch of a step, counted from 0. It depends on nothing but the arguments."""
        epoch, place = divmod(step, len(self) // recipe.batch_size)
        order = torch.randperm(len(self), generator=streams.generator(seed, "order", epoch))
        images, labels = self.take(order[place * recipe.batch_size : (place + 1) * recipe.batch_size])
        weak = weak_view(
            images, recipe.image_size, recipe.crop_area, recipe.flip, streams.generator(seed, "weak", step)
        )
        return Batch(self._device.lay_out(weak), labels, streams.generator(seed, "views", step))
