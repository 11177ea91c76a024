"""Shape-biased testing, from Efthymiadis, Tolias and Chum, "Crafting Distribution Shifts" (WACV 2025)."""

from importlib.util import find_spec
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.errors import InputError, needs_extra
from sdgbench.orchestrator.readouts.base import Adapter
from sdgbench.perturbations.image.edges import edge_map
from sdgbench.perturbations.image.upload import upload


class EdgeMaps(Adapter):
    """Mixes the logits of each image with those of its edge map. It learns nothing from the targets.

    It belongs to the method `shape-biased`, and needs the extra `augmentations`. It reads each image alone, so its rows
    have no mark ¶.

    Args:
        image_weight: The share of the image's logits. The edge map's have the rest. A row's `grid` over it
            chooses it on validation, from one run.
    """

    name = "edge-maps"
    tasks = ("classification",)
    passes = 2
    learns_from_targets = False

    def __init__(self, model: Backbone, *, image_weight: Annotated[float, Field(ge=0, le=1)] = 0.5) -> None:
        super().__init__(model)
        self.image_weight = image_weight

    @classmethod
    def check_installed(cls) -> None:
        if find_spec("skimage") is None:
            raise InputError(f"edge maps need {needs_extra('augmentations')}")

    def predict(self, images: Tensor) -> Tensor:
        maps = torch.from_numpy(np.stack([edge_map(image) for image in images.cpu().numpy()]))
        edges = torch.empty_like(images).copy_(upload(maps[:, None], images.device))
        of_images, of_edges = self.model(torch.cat([images, edges])).chunk(2)
        return torch.lerp(of_edges, of_images, self.image_weight)
