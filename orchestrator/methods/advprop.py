"""AdvProp, from Xie et al., "Adversarial Examples Improve Image Recognition" (CVPR 2020)."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.func import functional_call

from sdgbench.orchestrator.methods.base import Batch, Method, Setup
from sdgbench.orchestrator.methods.common.distributions import Around
from sdgbench.orchestrator.methods.common.inner import evaluating, slope

_LEVEL = 1 / 255  # the size of each step
_RANDOM_START = 0.8  # the share of batches


class AdvProp(Method):
    """Also trains on adversarial examples, which go through auxiliary batch norms that testing leaves out.

    The attack takes steps of 1/255 towards a random wrong class. It follows a PyTorch port
    (tingxueronghua/pytorch-classification-advprop), but for its random start. Ours is on 80% of batches, which the port
    seems to intend. The port compares a normal draw with 0.2, and so gets 42%.

    Args:
        epsilon: The most that the attack changes a pixel, in 255ths of its range.
        inner_steps: The steps of the attack.
    """

    name = "advprop"
    search_space: ClassVar = {"epsilon": Around(4)}
    replicates = True
    needs = ("batch norm",)
    known_for = ("imagenet",)
    deviation = (
        "adds an adversarial copy of each batch, whose attack starts at random in 80% of batches "
        "(42% in the PyTorch port that it follows)"
    )

    def __init__(
        self,
        setup: Setup,
        *,
        epsilon: Annotated[float, Field(gt=0, le=255)] = 1.0,
        inner_steps: PositiveInt = 1,
    ) -> None:
        super().__init__(setup)
        self.radius = epsilon * _LEVEL
        self.inner_steps = inner_steps
        modules = self.model.named_modules()
        norms = {path: module for path, module in modules if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)}
        self._paths = list(norms)
        self.twins = nn.ModuleList(map(deepcopy, norms.values()))

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return float(2 + settings["inner_steps"])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        attacked = self.attack(batch)
        clean = self.cross_entropy(self.model(batch.images), batch.labels)
        adversarial = self.cross_entropy(self.auxiliary_logits(attacked), batch.labels)
        return {"total": (clean + adversarial) / 2, "classification": clean, "adversarial": adversarial}

    def auxiliary_logits(self, images: Tensor) -> Tensor:
        """The model's logits, with each batch norm using, and updating, its twin's weights and statistics."""
        swapped: dict[str, Tensor] = {}
        for path, twin in zip(self._paths, self.twins, strict=True):
            swapped.update(twin.named_parameters(path))
            swapped.update(twin.named_buffers(path))
        logits: Tensor = functional_call(self.model, swapped, (images,))
        return logits

    def attack(self, batch: Batch) -> Tensor:
        """Signed gradient steps towards a random wrong class, within epsilon of each image."""
        images, classes = batch.images, self.model.classes
        offsets = torch.randint(1, classes, batch.labels.shape, generator=batch.generator)
        targets = (batch.labels + offsets.to(images.device, non_blocking=True)) % classes
        least, most = (images - self.radius).clamp(min=0), (images + self.radius).clamp(max=1)

        def errors(moved: Tensor) -> Tensor:
            return nn.functional.cross_entropy(self.auxiliary_logits(moved), targets, reduction="none")

        if torch.rand((), generator=batch.generator) < _RANDOM_START:
            images = images + torch.empty_like(images).uniform_(-self.radius, self.radius)
        with evaluating(self.model):
            for _ in range(self.inner_steps):
                images = (images - _LEVEL * slope(errors, images).sign()).clamp(least, most)
        return images
