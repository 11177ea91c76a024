"""JiGen, from Carlucci, D'Innocente, Bucci, Caputo and Tommasi, "Domain Generalization by Solving Jigsaw Puzzles"
(CVPR 2019)."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from sdgbench.orchestrator.methods.base import Batch, Chance, Method, Setup
from sdgbench.orchestrator.methods.common.distributions import Around, Uniform
from sdgbench.perturbations.image.colour import random_jitter
from sdgbench.perturbations.image.jigsaw import jigsaw, tile_orders

_GREY_TILES = 0.1
_JITTER = 0.4


class JiGen(Method):
    """Shuffles the tiles of some images, and trains a second head to name the permutation.

    Single tiles turn grey at random, with or without `colour_view`.

    Args:
        jigsaw_weight: The weight of the loss on the permutation.
        ordered: The paper's data bias: the chance that an image draws no puzzle. The others draw among the permutations
            and the plain order.
        permutations: The number of permutations of the tiles.
        classify_shuffled: Whether shuffled images also train the classifier.
        colour_view: Whether brightness, contrast, saturation and hue are jittered first, as in the authors' code on
            PACS. ERM has no such view, so part of the gain over ERM may come from it. Without it, a row on PACS has the
            mark ‡.
    """

    name = "jigen"
    search_space: ClassVar = {"jigsaw_weight": Around(3), "ordered": Uniform(0.5, 0.95)}
    overlapping_groups = ("geometric",)
    replicates = True
    presets: ClassVar = {"pacs": {"colour_view": True}, "smoke": {"ordered": 0.5}}
    known_for = ("pacs",)
    deviation = (
        f"turns tiles grey with a chance of {_GREY_TILES}, and with colour_view (the default on PACS) adds JiGen's own "
        f"colour jitter of {_JITTER}"
    )

    def __init__(
        self,
        setup: Setup,
        *,
        jigsaw_weight: NonNegativeFloat = 0.7,
        ordered: Chance = 0.9,
        permutations: Annotated[int, Field(ge=1, le=1000)] = 30,
        classify_shuffled: bool = True,
        colour_view: bool = False,
    ) -> None:
        super().__init__(setup)
        self.jigsaw_weight = jigsaw_weight
        self.ordered = ordered
        self.classify_shuffled = classify_shuffled
        self.colour_view = colour_view
        self.orders = tile_orders(permutations)  # not a buffer, since draws stay on the CPU
        self.head = nn.Linear(setup.model.classifier.in_features, len(self.orders))

    @classmethod
    def is_adaptation(cls, settings: Mapping[str, Any], benchmark: str) -> bool:
        return super().is_adaptation(settings, benchmark) or (
            benchmark == "pacs" and settings.get("colour_view") is False
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        count, device = len(batch.labels), batch.labels.device
        puzzles = torch.randint(len(self.orders), (count,), generator=batch.generator)
        puzzles[torch.rand(count, generator=batch.generator) < self.ordered] = 0
        images = random_jitter(batch.images, [_JITTER] * 4, batch.generator) if self.colour_view else batch.images
        pooled, logits = self.model.outputs(jigsaw(images, self.orders[puzzles], _GREY_TILES, batch.generator))

        with torch.autocast(device.type, enabled=False):
            puzzle_logits = self.head(pooled.to(self.head.weight.dtype))
        puzzle = cross_entropy(puzzle_logits, puzzles.to(device, non_blocking=True))
        classified = ((puzzles == 0) | self.classify_shuffled).nonzero()[:, 0].to(device, non_blocking=True)
        classification = (
            self.cross_entropy(logits[classified], batch.labels[classified])
            if len(classified)
            else logits.new_zeros(())
        )
        total = classification + self.jigsaw_weight * puzzle
        return {"total": total, "classification": classification, "jigsaw": puzzle}
