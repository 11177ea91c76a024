"""XDED, from Lee et al., "Cross-Domain Ensemble Distillation for Domain Generalization" (ECCV 2022)."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Generator, Tensor, nn

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.methods.base import Batch, Context, Setup
from sdgbench.orchestrator.methods.common.distributions import Around
from sdgbench.orchestrator.methods.common.restyling import Positioned
from sdgbench.perturbations.feature.unistyle import UniStyle

# The authors' batch is 4 groups of 16.
_GROUPS = 4
_GROUP_SIZE = 16


class XDED(Positioned):
    """Distils the mean prediction for a group of images of one class into each, with early styles removed.

    Its usual positions, at which styles are removed, are after the first two groups of blocks.

    Args:
        distillation_weight: The weight of the distillation loss.
        distillation_temperature: The temperature that softens the predictions in that loss.
        group_size: The images of one class in a group. `none` means the authors' 16, or fewer if a batch would have
            fewer than four groups.
    """

    name = "xded"
    search_space: ClassVar = {"distillation_weight": Around(5), "distillation_temperature": Around(2)}
    tasks = ("classification", "retrieval")
    known_for = ("pacs",)
    deviation = "draws each batch as groups of images of one class"

    def __init__(
        self,
        setup: Setup,
        *,
        distillation_weight: NonNegativeFloat = 5.0,
        distillation_temperature: PositiveFloat = 4.0,
        group_size: Annotated[int, Field(ge=2)] | None = None,
        positions: tuple[str, ...] = (),
    ) -> None:
        super().__init__(setup)
        self.distillation_weight = distillation_weight
        self.temperature = distillation_temperature
        self.group_size = group_size
        for position in self.chosen_positions(positions, type(self.model)):
            self.model.attach(position, UniStyle())

    @classmethod
    def usual_positions(cls, backbone: type[Backbone]) -> list[str]:
        return super().usual_positions(backbone)[:2]

    @classmethod
    def complete(cls, settings: Mapping[str, Any], context: Context) -> dict[str, Any]:
        share = _chosen_together(context)
        size = settings["group_size"] or _usual_group_size(share)
        if context.sources > 1 and share % size and not settings["group_size"]:
            size = max(share, 2)
        return super().complete(settings, context) | {"group_size": size}

    @classmethod
    def obstacle(cls, settings: Mapping[str, Any], context: Context) -> str | None:
        if reason := super().obstacle(settings, context):
            return reason
        if (share := _chosen_together(context)) % settings["group_size"]:
            return f"{cls.name} cannot cut a batch of {share} into groups of {settings['group_size']}"
        for position in settings["positions"]:
            if math.prod(context.backbone.map_size(position, side) for side in context.image_shape) == 1:
                return f"{cls.name} would erase the 1 x 1 map at {position}"
        return None

    def choose_images(self, labels: Tensor, count: int, generator: Generator) -> Tensor:
        """Classes are drawn with replacement. An image repeats in its group only if its class is too small."""
        size = self.group_size or _usual_group_size(count)
        classes = labels.unique()
        groups = []
        for label in classes[torch.randint(len(classes), (count // size,), generator=generator)]:
            members = (labels == label).nonzero()[:, 0]
            groups.append(members[torch.randperm(len(members), generator=generator)[torch.arange(size) % len(members)]])
        return torch.cat(groups)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.model(batch.images)
        classification = self.cross_entropy(logits, batch.labels)
        size = self.group_size or _usual_group_size(len(logits))
        distillation = distillation_loss(logits.unflatten(0, (-1, size)), self.temperature)
        total = classification + self.distillation_weight * distillation
        return {"total": total, "classification": classification, "distillation": distillation}


def distillation_loss(logits: Tensor, temperature: float) -> Tensor:
    """T^2 KL(teacher || image), averaged over groups x images x classes. A group's teacher is its mean logits."""
    softened = logits / temperature
    teacher = softened.detach().mean(dim=1, keepdim=True).log_softmax(dim=2)
    divergence = nn.functional.kl_div(softened.log_softmax(dim=2), teacher, reduction="none", log_target=True)
    return temperature**2 * divergence.sum(dim=2).mean()


def _chosen_together(context: Context) -> int:
    return context.batch_size // context.sources if context.equal_shares else context.batch_size


def _usual_group_size(batch_size: int) -> int:
    """The authors' size, or the largest that still cuts a small batch into as many groups as theirs."""
    largest = min(_GROUP_SIZE, batch_size // _GROUPS)
    return max((size for size in range(2, largest + 1) if batch_size % size == 0), default=2)
