"""The channel statistics of CPerb's Fig. 1, 4 and 7."""

import torch
from torch import Generator, Tensor

from sdgbench.models.backbone import Backbone
from sdgbench.perturbations.feature.dsu import DSU
from sdgbench.perturbations.feature.mixpatch import MixPatch
from sdgbench.perturbations.feature.patches import Patches
from sdgbench.perturbations.image.colour import strong_view


@torch.no_grad()
def channel_statistics(model: Backbone, images: Tensor, flip: bool, generator: Generator) -> dict[str, Tensor]:
    """For each treatment of the first position's maps, the means and the variances: 2 x samples x channels.

    A sample is an image, or under `MixPatch` one of its patches. Perturbations have their defaults.
    """
    position = next(iter(model.strides))
    original = model.as_map(model.before(images, position)).float()
    strong = model.as_map(model.before(strong_view(images, 0.4, 0.1, flip, generator), position)).float()
    mixpatch = MixPatch()
    draw = mixpatch.draw(original)
    mixed = mixpatch.restyle(original, draw)
    whole = {"O": original, "I": strong, "F": mixed, "IF": mixpatch(strong), "DSU": DSU()(original)}
    found = {name: _moments(maps, [], []) for name, maps in whole.items()}
    return found | {"MixPatch": _moments(mixed, draw.row_cuts, draw.column_cuts)}


def _moments(maps: Tensor, row_cuts: list[int], column_cuts: list[int]) -> Tensor:
    patches = Patches(maps, row_cuts, column_cuts, eps=0, correction=0)
    return torch.stack([patches.mean, patches.std.square()]).transpose(2, 3).flatten(1, 2)
