"""RSC, from Huang et al., "Self-Challenging Improves Cross-Domain Generalization" (ECCV 2020)."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from sdgbench.models.backbone import Trait
from sdgbench.orchestrator.methods.base import Batch, Method, Setup, Share
from sdgbench.orchestrator.methods.common.distributions import Distribution, Uniform
from sdgbench.orchestrator.methods.common.inner import evaluating
from sdgbench.perturbations.image.colour import strong_view

Shares = Annotated[tuple[Share, ...], Field(min_length=1)]

SPATIAL_SHARE = 1 / 3
CHANNEL_SHARE = 1 / 3.2
BATCH_SHARES = (0.3, 0.5, 0.7)  # the authors add 0.2 every 10 epochs, of PACS's 30
_LEAST_DROP = 1e-4
_JITTER = 0.4
_GREYSCALE = 0.1


class RSC(Method):
    """Mutes the positions or channels of the last map that most support the true class, so that others must learn.

    This is its authors' version, and `domainbed-rsc` is DomainBed's. Each step mutes either positions or channels, with
    equal chance.

    Args:
        spatial_share: The share of the positions that are muted.
        channel_share: The share of the channels that are muted.
        batch_shares: The share of a batch's images that are muted, in each of as many equal parts of the run.
        colour_view: Whether images are jittered and sometimes turned grey before they are mirrored, as in RSC's code on
            PACS. ERM has no such view, so part of the gain over ERM may come from it. Without it, a row on PACS has the
            mark ‡.
    """

    name = "rsc"
    search_space: ClassVar[Mapping[str, Distribution]] = {
        "spatial_share": Uniform(0.1, 0.5),
        "channel_share": Uniform(0.1, 0.5),
    }
    replicates = True
    needs: ClassVar[tuple[Trait, ...]] = ("a pooled map",)
    known_for: ClassVar[tuple[str, ...] | None] = ("pacs",)
    presets: ClassVar[Mapping[str, Mapping[str, object]]] = {"pacs": {"colour_view": True}}
    deviation = (
        "doubles each batch with its mirror images, where the benchmark allows flips, and with colour_view (the "
        f"default on PACS) adds RSC's own colour jitter of {_JITTER} and greyscale of {_GREYSCALE}"
    )

    def __init__(
        self,
        setup: Setup,
        *,
        spatial_share: Share = SPATIAL_SHARE,
        channel_share: Share = CHANNEL_SHARE,
        batch_shares: Shares = BATCH_SHARES,
        colour_view: bool = False,
    ) -> None:
        super().__init__(setup)
        self.flip = setup.flip
        self.spatial_share = spatial_share
        self.channel_share = channel_share
        self.batch_shares = batch_shares
        self.colour_view = colour_view

    @classmethod
    def is_adaptation(cls, settings: Mapping[str, Any], benchmark: str) -> bool:
        return super().is_adaptation(settings, benchmark) or (
            benchmark == "pacs" and settings.get("colour_view") is False
        )

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 2

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        images, labels = batch.images, batch.labels
        if self.colour_view:
            images = strong_view(images, _JITTER, _GREYSCALE, flip=False, generator=batch.generator)
        if self.flip:
            images, labels = torch.cat([images, images.flip(3)]), labels.repeat(2)
        maps = self.model.final_map(self.model.before(images, list(self.model.strides)[-1]))
        maps = maps.flatten(2).to(self.model.classifier.weight.dtype)
        mask = self.mask(maps, labels, spatial=bool(torch.rand((), generator=batch.generator) < 0.5))
        loss = self.cross_entropy(self.model.classify((maps * mask).mean(dim=2)), labels)
        return {"total": loss, "classification": loss}

    @torch.no_grad()
    def mask(self, maps: Tensor, labels: Tensor, spatial: bool) -> Tensor:
        """What is kept of B x C x positions maps: B x 1 x positions if `spatial`, and otherwise B x C x 1."""
        # The gradient of the true class's logit at any position, but for a constant factor.
        gradient = self.model.classifier.weight[labels]
        if spatial:
            weight = (maps * gradient[..., None]).sum(dim=1)
            muted = _highest(weight, _count(self.spatial_share, maps.shape[2]))[:, None]
        else:
            muted = _highest(gradient, _count(self.channel_share, maps.shape[1]))[..., None]
        drop = self._confidence(maps, labels) - self._confidence(maps * ~muted, labels)
        share = self.batch_shares[len(self.batch_shares) * self.step // self.steps]
        challenged = _highest((drop - _LEAST_DROP).clamp(min=0), round(share * len(maps)))
        return ~(muted & challenged[:, None, None])

    def _confidence(self, maps: Tensor, labels: Tensor) -> Tensor:
        with evaluating(self.model.classifier):  # the recipe's dropout would blur the comparison
            return self.model.classify(maps.mean(dim=2)).softmax(dim=1).gather(1, labels[:, None])[:, 0]


def _count(share: float, size: int) -> int:
    # Rounded first, since a share such as 1/3 is not exact.
    return math.ceil(round(share * size, 6))


def _highest(scores: Tensor, count: int) -> Tensor:
    """Marks the `count` highest along the last axis, but none that ties with the next one, and never all."""
    descending = scores.sort(descending=True).values
    return scores > descending[..., min(count, scores.shape[-1] - 1), None]
