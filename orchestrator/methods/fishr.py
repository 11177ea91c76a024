"""Fishr, from Rame, Dancette and Cord, "Fishr: Invariant Gradient Variances for Out-of-Distribution Generalization"
(ICML 2022)."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor
from torch.nn import functional

from sdgbench.orchestrator.methods.base import Batch, Setup, Share
from sdgbench.orchestrator.methods.common.annealed import DOMAINBED_STEPS, Annealed
from sdgbench.orchestrator.methods.common.distributions import Distribution, LogUniform, Uniform
from sdgbench.orchestrator.methods.common.domains import full_precision


class Fishr(Annealed):
    """Makes the variance of the images' gradients for the classifier alike in all sources.

    With `accumulate`, the running mean moves once for each part of the batch.

    Args:
        penalty_weight: The penalty's weight after `anneal_steps`. Until then it is 0.
        anneal_steps: The step at which the penalty starts and the optimiser restarts. `none` means three tenths of the
            run.
        smoothing: The decay of the running mean of the variances.
    """

    name = "fishr"
    early_weight, usual_tenths = 0, 3
    search_space: ClassVar = {
        "penalty_weight": LogUniform(10, 1e4, name="lambda"),
        "smoothing": Uniform(0.9, 0.99, name="ema"),
    }

    running: Tensor

    def __init__(
        self,
        setup: Setup,
        *,
        penalty_weight: NonNegativeFloat = 1000.0,
        anneal_steps: NonNegativeInt | None = None,
        smoothing: Share = 0.95,
    ) -> None:
        super().__init__(setup, penalty_weight, anneal_steps)
        self.smoothing = smoothing
        self.register_buffer("running", torch.zeros(self.sources, self.model.classes, self.model.embedding_size + 1))

    @classmethod
    def domainbed_space(cls, is_mnist: bool) -> Mapping[str, Distribution | None]:
        steps = Uniform(0, 5000, name="penalty_anneal_iters", of_steps=DOMAINBED_STEPS)
        return {**cls.search_space, "anneal_steps": steps}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features = self.features(batch.images)
        with full_precision(features):
            logits = self.logits(features)
            errors = logits.softmax(dim=1) - torch.zeros_like(logits).scatter(1, batch.labels[:, None], 1)
            variances = gradient_variances(self.by_source(errors, batch), self.by_source(features, batch))
            running = self.smoothing * self.running + (1 - self.smoothing) * variances
            self.running = running.detach()
            penalty = (running / (1 - self.smoothing)).var(dim=0, correction=0).mean()
            return self.penalised(self.cross_entropy(logits, batch.labels), penalty)


def gradient_variances(errors: Tensor, features: Tensor) -> Tensor:
    """Sources x classes x (features + 1). An image's gradient is its errors times its features, and 1 for the bias."""
    inputs, count = functional.pad(features, (0, 1), value=1), features.shape[1]
    return errors.square().mT @ inputs.square() / count - (errors.mT @ inputs / count).square()
