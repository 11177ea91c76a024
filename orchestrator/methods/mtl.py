"""MTL, from Blanchard et al., "Domain Generalization by Marginal Transfer Learning" (JMLR 2021)."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from sdgbench.orchestrator.methods.base import Batch, Chance, Context, Setup
from sdgbench.orchestrator.methods.common.distributions import Choice
from sdgbench.orchestrator.methods.common.domains import DomainMethod, full_precision
from sdgbench.perturbations.image.upload import upload

_TEST_BATCH = 64


class MTL(DomainMethod):
    """Its classifier also reads the mean features of the image's domain, which at test time are its batch's.

    It predicts from a whole test batch of 64 shuffled images, so its rows have the mark ¶. It cannot be fine-tuned with
    `shots`. Each source passes through the network by itself, which matters where batch norm is not frozen. With
    `accumulate`, the running means move once for each part of the batch.

    Args:
        batch_weight: The share of the current batch in the running mean of a source's features.
        noise_for_means: Whether the classifier reads normal noise in place of the means, as it did through a bug in
            DomainBed's published table. It then reads no test batch, and has no mark.
    """

    name = "mtl"
    search_space: ClassVar = {"batch_weight": Choice((0.5, 0.9, 0.99, 1), name="mtl_ema")}

    means: Tensor

    def __init__(self, setup: Setup, *, batch_weight: Chance = 0.99, noise_for_means: bool = False) -> None:
        super().__init__(setup)
        self.batch_weight, self.noise_for_means = batch_weight, noise_for_means
        model, size = self.model, self.model.embedding_size
        self.register_buffer("means", torch.zeros(self.sources, size))
        # The two are one linear layer of twice the inputs, and start as that would.
        marginal = nn.Linear(size, model.classes, bias=False)
        for weight in (*marginal.parameters(), *model.classifier.parameters()):
            nn.init.uniform_(weight, -((2 * size) ** -0.5), (2 * size) ** -0.5)
        model.net.add_module("marginal", marginal)
        model.further_classifiers = (marginal,)
        model.classifier.register_forward_hook(partial(_with_test_batch, marginal, noise_for_means))
        model.shuffled_test_batch = None if noise_for_means else _TEST_BATCH

    @classmethod
    def obstacle(cls, settings: Mapping[str, Any], context: Context) -> str | None:
        if context.fine_tunes:
            return f"{cls.name}'s classifier reads a domain's mean features, which fine-tuning would leave out"
        return super().obstacle(settings, context)

    @classmethod
    def reads_test_batches(cls, settings: Mapping[str, Any]) -> bool:
        return not settings.get("noise_for_means")

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features = self.features_by_source(batch)
        with full_precision(features):
            means = self.means.lerp(features.mean(dim=1), self.batch_weight)
            self.means = means.detach()
            read = torch.randn_like(features) if self.noise_for_means else means[:, None]
            logits = self.logits(features) + self.model.net.get_submodule("marginal")(read)
            risks = self.risks(logits, self.by_source(batch.labels, batch))
        return {"total": risks.sum(), "classification": risks.mean()}


def _with_test_batch(
    marginal: nn.Module, noise: bool, _: nn.Module, inputs: tuple[Tensor, ...], logits: Tensor
) -> Tensor:
    if marginal.training:
        return logits
    (features,) = inputs
    if noise:  # the same each time, so that a score can be repeated
        drawn = torch.randn(features.shape, generator=torch.Generator().manual_seed(0))
        further: Tensor = marginal(upload(drawn, features.device))
    else:
        further = marginal(features.mean(dim=0))
    return logits + further
