"""What ADA, ME-ADA and M-ADA share: phases in which gradient ascent on the pixels makes a fictitious domain."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.base import Context, Method, Setup
from sdgbench.orchestrator.methods.common.inner import evaluating, slope

Phases = Annotated[int, Field(ge=1, le=16)]
Interval = Annotated[float, Field(gt=0, lt=1)]

GROUP = 32  # images ascended together, which bounds memory and changes no result


def phase_starts(phases: int, interval: float, steps: int) -> list[int]:
    # Rounded first, since a share such as 3 x 0.1 is not exact.
    starts = (math.ceil(round(phase * interval * steps, 6)) for phase in range(1, phases + 1))
    return [min(start, steps - 1) for start in starts]


class AdversarialAugmentation(Method):
    """Phase j, counted from 1, begins after the share j x `interval` of the run.

    Args:
        phases: How many times new images are generated.
        interval: The share of the run before the first phase, and between two phases.
        inner_steps: The steps of gradient ascent on an image.
        inner_lr: The ascent's step size for one image, which is the paper's divided by its batch size.
        distance_weight: The weight of the distance between the embeddings of an image and of its perturbed version.
    """

    tasks = ("classification", "retrieval", "segmentation")

    def __init__(
        self, setup: Setup, phases: int, interval: float, inner_steps: int, inner_lr: float, distance_weight: float
    ) -> None:
        super().__init__(setup)
        self.phase_starts = phase_starts(phases, interval, setup.steps)
        self.inner_steps = inner_steps
        self.inner_lr = inner_lr
        self.distance_weight = distance_weight
        self.__bf16 = setup.bf16

    @classmethod
    def complete(cls, settings: Mapping[str, Any], context: Context) -> dict[str, Any]:
        phases, interval = settings["phases"], settings["interval"]
        if phases * interval >= 1:
            raise InputError(f"{phases} phases at an interval of {interval} do not fit in a run of {cls.name}")
        return dict(settings)

    def ascend(
        self, model: Backbone, images: Tensor, labels: Tensor, bonus: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """Images that `model` finds harder, yet embeds nearby. They are not clipped.

        `bonus` maps the moved images and their logits to the method's own term, one value per image. `inner_lr` is
        the step of one image: the papers' step divided by their batch size, since their objective is a batch mean.
        """

        # The ascent comes before the step's losses, and so lies outside the loop's own autocast.
        autocast = partial(torch.autocast, images.device.type, torch.bfloat16, enabled=self.__bf16)

        def objective(moved: Tensor) -> Tensor:
            with autocast():
                embedded, logits = model.outputs(moved)
            distance = (embedded.float() - anchor).square().mean(dim=1)
            return self._errors(logits.float(), labels) - self.distance_weight * distance + bonus(moved, logits.float())

        with evaluating(model):
            with torch.no_grad(), autocast():
                anchor = model.embed(images).float()
            for _ in range(self.inner_steps):
                # The papers step in the space of normalised images.
                images = images + self.inner_lr * model.std**2 * slope(objective, images)
        return images

    def _errors(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Each image's cross-entropy; for segmentation, the mean over its pixels."""
        smoothing = self.cross_entropy.label_smoothing
        errors = nn.functional.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
        return errors.reshape(len(labels), -1).mean(dim=1)
