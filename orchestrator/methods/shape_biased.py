"""Shape-biased training, from Efthymiadis, Tolias and Chum, "Crafting Distribution Shifts for Validation and Training
in Single Source Domain Generalization" (WACV 2025)."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from sdgbench.orchestrator.methods.base import Batch, Method, Setup
from sdgbench.orchestrator.methods.common import edge_views
from sdgbench.orchestrator.methods.common.distributions import Choice, Uniform


class ShapeBiased(Method):
    """Trains one network on images and on their edge maps. The adapter `edge-maps` then tests on both.

    An edge map is a thin black outline on white. Outlines change less between domains than textures and colours do. The
    loss is the mean of the two cross-entropies. Edge maps need the extra `augmentations`.

    The authors also train on altered copies (the recipe's `augmented`), for 300 epochs. We draw the edge detector's
    blur for each image, where their code draws it once.

    Args:
        edge_weight: The weight of the cross-entropy on the edge maps.
    """

    name = "shape-biased"
    replicates = True
    known_for = ("pacs",)
    search_space: ClassVar = {"edge_weight": Uniform(0, 1), "edge-maps.image_weight": Choice((0, 0.25, 0.5, 0.75, 1))}
    overlapping_groups = ("edges",)

    def __init__(self, setup: Setup, *, edge_weight: NonNegativeFloat = 1.0) -> None:
        super().__init__(setup)
        self.edge_weight = edge_weight

    @classmethod
    def check_installed(cls, settings: Mapping[str, Any]) -> None:
        edge_views.check_installed()

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 2

    def prepared(self, steps: Iterator[list[Batch]], cores: int) -> Iterator[list[Batch]]:
        return edge_views.with_edges_ahead(steps, 1, cores, self.model.mean.is_cuda)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.model(torch.cat([batch.images, *edge_views.edge_views(batch)]))
        on_images, on_edges = (self.cross_entropy(half, batch.labels) for half in logits.chunk(2))
        return {"total": (on_images + self.edge_weight * on_edges) / 2, "classification": on_images, "edges": on_edges}

    def route_samples(self, batch: Batch) -> dict[str, Tensor]:
        return {"weak view": batch.images, "edge map": edge_views.edge_views(batch)[0]}
