"""ALT, from Gokhale et al., "Improving Diversity with Adversarially Learned Transformations for Domain
Generalization" (WACV 2023)."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Generator, Tensor

from sdgbench.orchestrator.methods.base import Batch, Chance, Method, Setup, Share
from sdgbench.orchestrator.methods.common.consistency import jensen_shannon
from sdgbench.orchestrator.methods.common.distributions import Around, Distribution, Uniform
from sdgbench.orchestrator.methods.common.inner import Auxiliary, held_fixed
from sdgbench.orchestrator.methods.networks.transformation import Convolution, Transformation
from sdgbench.perturbations.image.randconv import random_convolution


class ALT(Method):
    """Keeps predictions consistent under RandConv and under a small network trained, for each batch, to fool them.

    It asks for the same prediction on three views: the image, the output of an adversary that is drawn afresh for each
    batch, and a random convolution (RandConv). As in the authors' code, that last view is clamped to [0, 1] after
    normalisation, so none of its pixels is darker than the normalisation's mean.

    Batch norm goes on learning after the adversary's steps, where their code leaves it frozen. The model keeps the
    normalisation that all rows share, where their code normalises by 0.5 on PACS.

    Args:
        warm_up: The share of the run that trains with the cross-entropy alone.
        inner_steps: The adversary's steps for each batch.
        inner_lr: The adversary's learning rate, for Adam.
        js_share: The consistency loss's share of the total. The cross-entropy has the rest.
        centred: Whether the views are made from pixels in [-1, 1], as in ALT's code on Digits and PACS, or else from
            images as the model normalises them. Without it, RandConv never changes a digit's black background. We have
            not checked what that code does on Office-Home.
    """

    name = "alt"
    revision = 2
    search_space: ClassVar[Mapping[str, Distribution]] = {"js_share": Uniform(0.25, 0.9), "inner_lr": Around(10)}
    overlapping_groups = ("color", "convolutional")
    presets: ClassVar[Mapping[str, Mapping[str, object]]] = {
        "digits": {"warm_up": 0.125, "inner_lr": 5e-6, "centred": True},
        "pacs": {"centred": True},
        "medium": {"inner_steps": 5, "inner_lr": 1e-4},  # half the steps, twice as long
        "digits/medium": {"inner_lr": 1e-5},
        "small": {"inner_steps": 2, "inner_lr": 2.5e-4},  # a fifth of the steps, five times as long
        "digits/small": {"inner_lr": 2.5e-5},
        "smoke": {"inner_steps": 1},
    }
    known_for: ClassVar[tuple[str, ...] | None] = ("pacs", "office-home", "digits")

    def __init__(
        self,
        setup: Setup,
        *,
        warm_up: Share = 0.2,
        inner_steps: PositiveInt = 10,
        inner_lr: PositiveFloat = 5e-5,
        js_share: Chance = 0.75,
        centred: bool = False,
    ) -> None:
        super().__init__(setup)
        self.warm_up = warm_up
        self.inner_steps = inner_steps
        self.js_share = js_share
        self.centred = centred
        self.adversary = Auxiliary(self.new_adversary(), partial(torch.optim.Adam, lr=inner_lr))

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return float(1 + (1 - settings["warm_up"]) * (2 + settings["inner_steps"]))

    def new_adversary(self) -> Transformation:
        return Transformation(5, Convolution)

    def penalty(self, transformed: Tensor) -> Tensor:
        """What restrains the adversary: the total variation of its images."""
        return 2 * (transformed.diff(dim=2).square().mean() + transformed.diff(dim=3).square().mean())

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        if self.progress < self.warm_up:
            loss = self.cross_entropy(self.model(batch.images), batch.labels)
            return {"total": loss, "classification": loss}

        mean, std = self._normalisation()
        normalised = (batch.images - mean) / std
        views = [self.transform(normalised, batch.labels), self.third_view(normalised, batch.generator)]
        # One pass, so that batch norm's running statistics are those that the clean images were trained with.
        logits = self.model(torch.cat([batch.images, *map(self._denormalised, views)])).unflatten(0, (3, -1))
        classification = self.cross_entropy(logits[0], batch.labels)
        consistency = jensen_shannon(logits, floor=1e-4)
        total = (1 - self.js_share) * classification + self.js_share * consistency
        return {"total": total, "classification": classification, "consistency": consistency}

    def transform(self, normalised: Tensor, labels: Tensor) -> Tensor:
        """The images through a newly drawn adversary, once it has learnt to make the model err on them."""
        self.adversary.net.redraw()
        with held_fixed(self.model, torch.is_autocast_enabled(normalised.device.type)):
            for _ in range(self.inner_steps):
                transformed: Tensor = self.adversary.net(normalised)
                error = self.cross_entropy(self.model(self._denormalised(transformed)), labels)
                self.adversary.descend(self.penalty(transformed) - error)
        with torch.no_grad():
            learnt: Tensor = self.adversary.net(normalised)
        return learnt

    def third_view(self, normalised: Tensor, generator: Generator) -> Tensor:
        """The one besides the images and the adversary's. It is taken after `transform`."""
        # The authors' code clamps like this although the images are normalised, and its results come from that.
        return random_convolution(normalised, True, generator).clamp(0, 1)

    def _normalisation(self) -> tuple[Tensor | float, Tensor | float]:
        # RandConv's filter has no bias, so without centring a digit's black background would never change.
        return (0.5, 0.5) if self.centred else (self.model.mean, self.model.std)

    def _denormalised(self, images: Tensor) -> Tensor:
        mean, std = self._normalisation()
        return images * std + mean
