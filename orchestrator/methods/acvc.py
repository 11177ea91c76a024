"""ACVC, from Cugu, Mancini, Chen and Akata, "Attention Consistency on Visual Corruptions for Single-Source Domain
Generalization" (CVPR Workshops 2022)."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Generator, Tensor

from sdgbench.orchestrator.data import corruptions
from sdgbench.orchestrator.data.processes import processes
from sdgbench.orchestrator.data.stream import ahead, threads
from sdgbench.orchestrator.methods.base import Batch, Context, Method, Setup
from sdgbench.orchestrator.methods.common.distributions import Around
from sdgbench.orchestrator.methods.common.download import Download
from sdgbench.perturbations.image.fourier import constant_amplitude, high_pass, scaled_phase

_FOURIER = (high_pass, constant_amplitude, scaled_phase)
_NEGATIVES = 3
_LEAST_STEPS = 50  # that earn back, on a CPU, the seconds which processes take to start

Map = Callable[..., Iterable[Any]]


@dataclass(frozen=True)
class _Corrupting(Batch):
    corrupted: Future[Tensor]


class ACVC(Method):
    """Trains on clean and corrupted images, and keeps their class activation maps (CAMs) consistent.

    Each image gets one of 19 common and 3 Fourier corruptions. They need the extra `corruptions`, and are computed on
    the CPU. The last feature map must be larger than 1 x 1.

    Args:
        attention_weight: The weight of the losses on the class activation maps.
    """

    name = "acvc"
    search_space: ClassVar = {"attention_weight": Around(5)}
    overlapping_groups = ("arithmetic", "blur", "contrast", "weather")
    needs = ("a pooled map",)
    known_for = ("pacs", "domainnet")
    deviation = "trains on the corruptions of ImageNet-C"

    def __init__(self, setup: Setup, *, attention_weight: NonNegativeFloat = 0.06) -> None:
        super().__init__(setup)
        self.attention_weight = attention_weight

    @classmethod
    def obstacle(cls, settings: Mapping[str, Any], context: Context) -> str | None:
        if reason := super().obstacle(settings, context):
            return reason
        if min(context.image_shape) < corruptions.SMALLEST_SIDE:
            return f"{cls.name} needs images of at least {corruptions.SMALLEST_SIDE} px for its corruptions"
        backbone = context.backbone
        if settings["attention_weight"] and backbone.map_size(list(backbone.strides)[-1], max(context.image_shape)) < 2:
            return f"{cls.name} needs attention over several positions, and the last map of {backbone.name} is 1 x 1"
        return None

    @classmethod
    def check_installed(cls, settings: Mapping[str, Any]) -> None:
        corruptions.library_version()

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 2

    def prepared(self, steps: Iterator[list[Batch]], cores: int) -> Iterator[list[Batch]]:
        """The library draws from NumPy's global stream, which the loop seeds too. So it needs processes of its own."""
        if not self.model.mean.is_cuda and (cores == 1 or self.steps < _LEAST_STEPS):
            yield from steps
            return

        def start(batch: Batch) -> Batch:
            corrupted = waiters.submit(_drawn(batch.images, batch.generator), pool.map)
            return _Corrupting(batch.images, batch.labels, batch.generator, corrupted, domains=batch.domains)

        # Two threads, so that the processes go on with the next batch while the last images of one are finished.
        with processes(cores) as pool, threads(2) as waiters:
            yield from ahead([start(batch) for batch in parts] for parts in steps)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        if isinstance(batch, _Corrupting):
            views = batch.images, _like(batch.images, batch.corrupted.result())
        else:
            views = batch.images, random_corruption(batch.images, batch.generator)
        clean, corrupted = (self._activation_maps(images) for images in views)
        # The classifier is linear, so a CAM's mean is the logit.
        classification = self.cross_entropy(clean.mean(dim=2), batch.labels)
        classification = classification + self.cross_entropy(corrupted.mean(dim=2), batch.labels)
        positive, negative = attention_losses(clean, corrupted, batch.labels)
        total = classification + self.attention_weight * (positive + negative)
        return {"total": total, "classification": classification, "positive": positive, "negative": negative}

    def _activation_maps(self, images: Tensor) -> Tensor:
        """B x classes x positions."""
        features = self.model.final_map(self.model.before(images, list(self.model.strides)[-1]))
        return self.model.classify(features.flatten(2).mT).mT


def attention_losses(clean: Tensor, corrupted: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """For CAMs of B x classes x positions: the true class's JS, and how unevenly the likeliest wrong classes attend."""
    log_attention = torch.stack([clean, corrupted]).log_softmax(dim=3)
    each = torch.arange(len(labels), device=labels.device)

    log_true = log_attention[:, each, labels]
    true = log_true.exp()
    log_mean = ((true[0].detach() + true[1]) / 2).clamp(1e-7, 1).log()
    positive = (true * (log_true - log_mean)).sum(dim=2).mean()

    scores = clean.detach().sum(dim=2).scatter(1, labels[:, None], -math.inf)
    wrong = scores.topk(min(_NEGATIVES, scores.shape[1] - 1)).indices
    negative = -log_attention[:, each[:, None], wrong].mean(dim=3).sum(dim=2).mean()
    return positive, negative


def random_corruption(images: Tensor, generator: Generator) -> Tensor:
    """Each image under one of 19 common and 3 Fourier corruptions, at a uniform severity. They run on the CPU."""
    return _like(images, _drawn(images, generator)(map))


def _drawn(images: Tensor, generator: Generator) -> Callable[[Map], Tensor]:
    """Makes the draws now. What it returns computes the images later and in any thread, with the given `map`."""
    count, common = len(images), len(corruptions.ALL)
    kinds = torch.randint(common + len(_FOURIER), (count,), generator=generator).tolist()
    severities = torch.randint(len(corruptions.SEVERITIES), (count,), generator=generator) + 1
    seeds = torch.randint(2**32, (count,), generator=generator).tolist()
    download, pins = Download((255 * images).round().byte().permute(0, 2, 3, 1).contiguous()), images.is_cuda

    def compute(mapping: Map) -> Tensor:
        pixels = download.result()
        rows = [row for row in range(count) if kinds[row] < common]
        calls = [(pixels[row].numpy(), corruptions.ALL[kinds[row]], int(severities[row]), seeds[row]) for row in rows]
        results = mapping(corruptions.corrupt, *zip(*calls, strict=True)) if calls else ()
        corrupted = torch.empty(pixels.shape).permute(0, 3, 1, 2)
        for row in (row for row in range(count) if kinds[row] >= common):
            image = pixels[row].permute(2, 0, 1)[None] / 255
            corrupted[row] = _FOURIER[kinds[row] - common](image, severities[row])[0]
        for row, result in zip(rows, results, strict=True):
            corrupted[row] = torch.tensor(result).permute(2, 0, 1) / 255
        return corrupted.pin_memory() if pins else corrupted

    return compute


def _like(images: Tensor, corrupted: Tensor) -> Tensor:
    return torch.empty_like(images).copy_(corrupted, non_blocking=True)
