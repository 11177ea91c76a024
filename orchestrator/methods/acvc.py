"""ACVC, from Cugu, Mancini, Chen and Akata, "Attention Consistency on Visual Corruptions for Single-Source Domain
Generalization" (CVPR Workshops 2022)."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Generator, Tensor

from sdgbench.orchestrator.data import corruptions
from sdgbench.orchestrator.methods.base import Batch, Context, Method, Setup
from sdgbench.perturbations.image.fourier import constant_amplitude, high_pass, scaled_phase

_FOURIER = (high_pass, constant_amplitude, scaled_phase)
_NEGATIVES = 3


class ACVC(Method):
    """Trains on clean and corrupted images, and keeps their class activation maps (CAMs) consistent."""

    name = "acvc"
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

    def losses(self, batch: Batch) -> dict[str, Tensor]:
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
    count, common = len(images), len(corruptions.ALL)
    kinds = torch.randint(common + len(_FOURIER), (count,), generator=generator).tolist()
    severities = torch.randint(len(corruptions.SEVERITIES), (count,), generator=generator) + 1
    seeds = torch.randint(2**32, (count,), generator=generator).tolist()
    pixels = (255 * images).round().byte().cpu().permute(0, 2, 3, 1).contiguous()
    corrupted = []
    for image, kind, severity, seed in zip(pixels, kinds, severities, seeds, strict=True):
        if kind < common:
            result = corruptions.corrupt(image.numpy(), corruptions.ALL[kind], int(severity), seed)
            corrupted.append(torch.tensor(result).permute(2, 0, 1) / 255)
        else:
            corrupted.append(_FOURIER[kind - common](image.permute(2, 0, 1)[None] / 255, severity)[0])
    return torch.empty_like(images).copy_(torch.stack(corrupted))
