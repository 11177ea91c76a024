"""AdvST, from Zheng, Huai and Zhang, "AdvST: Revisiting Data Augmentations for Single Domain Generalization"
(AAAI 2024).
"""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.methods.base import Batch, Method, Setup, Source
from sdgbench.orchestrator.methods.common.disk_tensors import DiskTensorList
from sdgbench.orchestrator.methods.common.distributions import Around
from sdgbench.orchestrator.methods.common.download import Download
from sdgbench.orchestrator.methods.common.inner import gradients, held_fixed
from sdgbench.orchestrator.methods.common.pairs import SHARE_EPS, class_pairs, similarity_shares
from sdgbench.perturbations.image.learnable import draw_chain
from sdgbench.perturbations.image.upload import upload

_GROUP = 32  # images that share a chain
_SETTLED = 0.1  # the change of the objective at which an ascent ends
_PROJECTION = 128
_DIGITS = {
    "pool": 6,
    "inner_lr": 0.2,
    "inner_steps": 20,
    "distance_weight": 100,
    "entropy_weight": 0,
    "spread_weight": 10,
}


@dataclass
class _Copy:
    network: Backbone
    pixels: DiskTensorList = field(default_factory=lambda: DiskTensorList(torch.float16))
    places: dict[int, int] = field(default_factory=dict)  # in `pixels`, by image


class AdvST(Method):
    """Trains on images whose ordinary augmentations were tuned, by gradient ascent, to be hard.

    The run is cut into rounds. Each adds an altered copy of the source to a pool, from which the oldest set drops out.
    As in `ada`, an image of a copy is made when it is first drawn, from the network as it was at the start of its
    round. The defaults are the authors' for PACS. It departs from their code in these points:

    - A batch is shuffled and mixes all sets of the pool. They go through the sets in turn without shuffling, which
      changes what the contrastive loss compares.
    - A chain and its stopping rule cover a batch's new images of one set. Theirs cover 256 on Digits and 32 on PACS.
    - Images are clamped to [0, 1] after each operation. They do so on PACS, but not on Digits.
    - The operations are our own, and theirs are kornia's.
    - By default, 8 rounds share the recipe's steps. They train for 50 growing epochs, on PACS with frozen batch norm.
      The sweep `reproduce-digits` has their length.

    Args:
        rounds: The number of rounds.
        pool: The most sets of images that are trained on at once, of which the source is the first.
        inner_steps: The most steps of an ascent. It ends earlier once its objective settles.
        inner_lr: The ascent's learning rate, for RMSprop.
        distance_weight: The weight in the ascent of the distance between the embeddings of an image and of its altered
            copy.
        entropy_weight: The weight of the prediction's entropy in the ascent.
        spread_weight: The weight of the prediction's entropy in training, where it is rewarded.
        contrastive_weight: The weight of the contrastive loss.
    """

    name = "advst"
    revision = 2
    stores_images = True
    tasks = ("classification",)
    presets: ClassVar = {
        "digits": _DIGITS,
        "medium": {"rounds": 5, "inner_steps": 10},
        "small": {"rounds": 4, "inner_steps": 5},
        "smoke": {"rounds": 3, "inner_steps": 2},
    }
    known_for = ()
    deviation = "adds altered copies of the source, but keeps the recipe's number of steps"
    search_space: ClassVar = {"distance_weight": Around(10), "contrastive_weight": Around(3)}
    overlapping_groups = ("arithmetic", "color", "contrast", "geometric")

    def __init__(
        self,
        setup: Setup,
        *,
        rounds: Annotated[int, Field(ge=2, le=1000)] = 8,
        pool: Annotated[int, Field(ge=1, le=64)] = 4,
        inner_steps: PositiveInt = 50,
        inner_lr: PositiveFloat = 5.0,
        distance_weight: NonNegativeFloat = 10.0,
        entropy_weight: NonNegativeFloat = 10.0,
        spread_weight: NonNegativeFloat = 0.01,
        contrastive_weight: NonNegativeFloat = 1.0,
    ) -> None:
        super().__init__(setup)
        self.pool, self.inner_steps, self.inner_lr = pool, inner_steps, inner_lr
        self.distance_weight, self.entropy_weight = distance_weight, entropy_weight
        self.spread_weight, self.contrastive_weight = spread_weight, contrastive_weight
        self.shape, self.bf16 = setup.image_shape, setup.bf16
        # A round is as long as its pool is large, as the authors' epochs are.
        ends = list(accumulate(min(number, pool) for number in range(1, rounds + 1)))
        self.round_starts = [max(setup.steps * end // ends[-1], 1) for end in ends[:-1]]
        self.projection = nn.Linear(self.model.embedding_size, _PROJECTION)
        self._sets: list[_Copy | None] = [None]  # None is the source

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        """Roughly: an image of a copy is drawn once in each round that its set stays, and most ascents end early."""
        return float(1 + settings["inner_steps"] / settings["pool"])

    def begin_step(self, step: int, source: Source) -> None:
        super().begin_step(step, source)
        for _ in range(self.round_starts.count(step)):
            self._sets = [*self._sets, _Copy(self._frozen())][-self.pool :]

    def substitute(self, images: Tensor, labels: Tensor, indices: Tensor) -> Tensor:
        drawn, images = torch.randint(len(self._sets), indices.shape), images.clone()
        for number, copy in enumerate(self._sets):
            if copy is None or not len(rows := (drawn == number).nonzero()[:, 0]):
                continue
            drawn_for = dict(zip(rows.tolist(), indices[rows].tolist(), strict=True))
            if stored := [row for row, index in drawn_for.items() if index in copy.places]:
                pixels = copy.pixels.read([copy.places[drawn_for[row]] for row in stored])
                images[upload(torch.tensor(stored), images.device)] = upload(pixels, images.device).to(images.dtype)
            new = [row for row, index in drawn_for.items() if index not in copy.places]
            for group in (new[start : start + _GROUP] for start in range(0, len(new), _GROUP)):
                chosen = upload(torch.tensor(group), images.device)
                pixels = self.altered(copy.network, images[chosen], labels[chosen]).half()
                copy.places.update(zip([drawn_for[row] for row in group], copy.pixels.extend(pixels), strict=True))
                images[chosen] = pixels.to(images.dtype)
        return images

    def altered(self, network: Backbone, images: Tensor, labels: Tensor) -> Tensor:
        """Through one random chain, whose parameters RMSprop has moved up the objective."""
        chain = draw_chain()
        parameters = [each.first_parameters(images).requires_grad_() for each in chain]
        squares = [torch.zeros_like(each) for each in parameters]

        def through_chain() -> Tensor:
            return reduce(lambda seen, link: link[0].apply(seen, link[1]), zip(chain, parameters, strict=True), images)

        # A GPU's answer comes when it is ready. That must not decide how many draws are made.
        may_end = not images.is_cuda or not any(each.is_random for each in chain)
        last, is_moving = images.new_full((), math.inf), images.new_ones((), dtype=torch.bool)
        answers: list[Download] = []
        with held_fixed(network, self.bf16):
            original, _ = self._outputs(network, images)
            for _ in range(self.inner_steps if any(each.parameters for each in chain) else 0):
                features, logits = self._outputs(network, through_chain())
                objective = functional.cross_entropy(logits, labels) + self.entropy_weight * _entropy(logits)
                objective = objective - self.distance_weight * functional.mse_loss(features, original)
                slopes = gradients(objective, parameters)
                with torch.no_grad():
                    rate = is_moving * self.inner_lr
                    for parameter, slope, square in zip(parameters, slopes, squares, strict=True):
                        square.lerp_(slope.nan_to_num_().square(), 0.01)
                        parameter += rate * slope / (square.sqrt() + 1e-8)
                    is_moving, last = is_moving & ((objective - last).abs() > _SETTLED), objective.detach()
                answers += [Download(is_moving)] if may_end else []
                if any(answer.has_arrived() and not answer.result() for answer in answers):
                    break
        with torch.no_grad():
            return through_chain()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features, logits = self.model.outputs(batch.images)
        risk = self.cross_entropy(logits, batch.labels)
        contrastive = contrastive_loss(functional.normalize(self.projection(features).float()), batch.labels)
        total = risk + self.contrastive_weight * contrastive - self.spread_weight * _entropy(logits)
        return {"total": total, "classification": risk, "contrastive": contrastive}

    def get_extra_state(self) -> list[dict[str, Any] | None]:
        return [
            {"network": copy.network.state_dict(), "pixels": copy.pixels.rows(), "places": copy.places}
            if copy
            else None
            for copy in self._sets
        ]

    def set_extra_state(self, state: list[dict[str, Any] | None]) -> None:
        self._sets = [None if saved is None else self._restored(saved) for saved in state]

    def _restored(self, saved: dict[str, Any]) -> _Copy:
        copy = _Copy(self._frozen(), places=dict(saved["places"]))
        copy.network.load_state_dict(saved["network"])
        copy.pixels.refill(saved["pixels"])
        return copy

    def _frozen(self) -> Backbone:
        return deepcopy(self.model).eval().requires_grad_(False)

    def _outputs(self, network: Backbone, images: Tensor) -> tuple[Tensor, Tensor]:
        if images.shape[2:] != self.shape:  # a cached image has room for crops
            images = functional.interpolate(images, self.shape, mode="bilinear", antialias=True)
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.bf16):
            features, logits = network.outputs(images)
        return features.float(), logits


def contrastive_loss(projected: Tensor, labels: Tensor) -> Tensor:
    """An image's positives are the others of its class. One that has none adds 0."""
    positives, _ = class_pairs(labels)
    log_shares = (similarity_shares(projected) + SHARE_EPS).log()
    return -(log_shares.where(positives, 0).sum(dim=1) / positives.sum(dim=1).clamp(min=1)).mean()


def _entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1).mean()
