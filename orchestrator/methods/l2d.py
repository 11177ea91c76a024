"""L2D, from Wang et al., "Learning to Diversify for Single Domain Generalization" (ICCV 2021)."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import normalize

from sdgbench.orchestrator.methods.base import Batch, Context, Method, Setup
from sdgbench.orchestrator.methods.common.distributions import Around
from sdgbench.orchestrator.methods.common.inner import Auxiliary
from sdgbench.orchestrator.methods.common.pairs import class_pairs, inner_products, squared_distances
from sdgbench.orchestrator.methods.networks.style_complement import SMALLEST_SIDE, GaussianNeck, StyleComplement

_GENERATED_SHARE = 0.6  # of a restyled image; the rest is the original
_TEMPERATURE = 0.07
_BANDWIDTHS = (0.25, 0.5, 1, 2, 4)


class L2D(Method):
    """A generator restyles images to share little information with their originals, and the model restores it.

    The generator takes its step before the model does, where the authors' code takes it after.

    Args:
        contrastive_weight: The weight of the supervised contrastive loss.
        likelihood_weight: The weight of the negative log-likelihood of a restyled image's embedding, given the
            original's.
        club_weight: The weight of the bound on mutual information (CLUB) in the generator's loss.
        inner_lr: The generator's learning rate, for SGD.
    """

    name = "l2d"
    search_space: ClassVar = {"contrastive_weight": Around(5), "likelihood_weight": Around(5)}
    overlapping_groups = ("color", "convolutional")
    known_for = ("pacs",)
    deviation = "adds a restyled copy of each batch, and a layer before the classifier"

    def __init__(
        self,
        setup: Setup,
        *,
        contrastive_weight: NonNegativeFloat = 1.0,
        likelihood_weight: NonNegativeFloat = 1.0,
        club_weight: NonNegativeFloat = 0.1,
        inner_lr: PositiveFloat = 0.005,
    ) -> None:
        super().__init__(setup)
        self.contrastive_weight = contrastive_weight
        self.likelihood_weight = likelihood_weight
        self.club_weight = club_weight
        self.neck = GaussianNeck(self.model.embedding_size)
        self.model.insert_neck(self.neck)
        self.generator = Auxiliary(StyleComplement(setup.image_shape), partial(torch.optim.SGD, lr=inner_lr))

    @classmethod
    def obstacle(cls, settings: Mapping[str, Any], context: Context) -> str | None:
        if reason := super().obstacle(settings, context):
            return reason
        if min(context.image_shape) < SMALLEST_SIDE:
            return f"{cls.name}'s generator needs images of at least {SMALLEST_SIDE} px"
        return None

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 4

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        # The reference steps the generator after the model. Here it goes first, since the loop steps the model last.
        generator_losses = self.train_generator(batch)
        with torch.no_grad():
            restyled = self.restyle(batch.images, redraw=True)
        drawn, mean, log_variance = self._encode(batch.images, restyled)
        labels = batch.labels.repeat(2)
        with torch.autocast(drawn.device.type, enabled=False):
            classification = self.cross_entropy(self.model.classifier(drawn), labels)
        contrastive = supervised_contrastive(drawn, labels)
        likelihood = ((mean - drawn.chunk(2)[1]).square() / log_variance.exp() + log_variance).mean()
        total = classification + self.contrastive_weight * contrastive + self.likelihood_weight * likelihood
        own = {"total": total, "classification": classification, "contrastive": contrastive, "likelihood": likelihood}
        return own | generator_losses

    def train_generator(self, batch: Batch) -> dict[str, Tensor]:
        drawn, mean, log_variance = self._encode(batch.images, self.restyle(batch.images, redraw=False))
        original, restyled = drawn.chunk(2)
        mmd = class_mmd(original, restyled, batch.labels)
        order = torch.randperm(len(restyled), generator=batch.generator).to(drawn.device, non_blocking=True)
        bound = club(mean, log_variance, restyled, order)
        self.generator.descend(mmd + self.club_weight * bound)
        return {"mmd": mmd.detach(), "club": bound.detach()}

    def restyle(self, images: Tensor, redraw: bool) -> Tensor:
        generated = self.generator.net((images - self.model.mean) / self.model.std, redraw)
        return images.lerp(generated, _GENERATED_SHARE)

    def _encode(self, images: Tensor, restyled: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A draw for each image and then for each restyled one, and the originals' means and log variances."""
        embeddings = self.model.embed(torch.cat([images, restyled]))
        with torch.autocast(images.device.type, enabled=False):
            drawn, mean, log_variance = self.neck.draw(embeddings.float())
        return drawn, mean[: len(images)], log_variance[: len(images)]


def supervised_contrastive(embeddings: Tensor, labels: Tensor) -> Tensor:
    """Khosla et al.'s loss on unit embeddings. Each must have another of its class."""
    same, different = class_pairs(labels)
    logits = inner_products(normalize(embeddings)) / _TEMPERATURE
    log_chances = logits.where(same | different, -math.inf).log_softmax(dim=1)
    return -(log_chances.where(same, 0).sum(dim=1) / same.sum(dim=1)).mean()


def club(mean: Tensor, log_variance: Tensor, restyled: Tensor, order: Tensor) -> Tensor:
    """An upper bound on mutual information: how much likelier an image's own restyling is than another image's."""
    gaps = (mean - restyled[order]).square() - (mean - restyled).square()
    return (gaps / log_variance.exp()).sum(dim=1).mean() / 2


def class_mmd(original: Tensor, restyled: Tensor, labels: Tensor) -> Tensor:
    """The squared maximum mean discrepancy between the two sets within each class, averaged over those present."""
    labels = labels.repeat(2)
    together = labels[:, None] == labels
    squared = squared_distances(torch.cat([original, restyled]))
    counts = together.sum(dim=1, keepdim=True)  # like the bandwidth, that of each row's class
    class_sums = (together * (squared.detach() * together).sum(dim=1)).sum(dim=1, keepdim=True)
    bandwidth = (class_sums / (counts * (counts - 1))).clamp(min=1e-12)
    kernel = torch.stack([(-squared / (factor * bandwidth)).exp() for factor in _BANDWIDTHS]).sum(dim=0)
    signs = torch.cat([original.new_ones(len(original)), -original.new_ones(len(restyled))])
    return (together * signs[:, None] * signs * kernel / (counts / 2) ** 2).sum() / (1 / counts).sum()
