"""MixPatch, from "A Novel Cross-Perturbation for Single Domain Generalization" (arXiv 2308.00918), Eq. 5-10."""

import math
from fractions import Fraction
from typing import Literal, NamedTuple

import torch
from pydantic import PositiveFloat, validate_call
from torch import Tensor

from sdgbench.perturbations.feature.base import FeaturePerturbation
from sdgbench.perturbations.feature.patches import Patches, equal_cuts

Split = Literal[
    "p2-lr-equal", "p2-ud-equal", "p2-lr-random", "p2-ud-random", "p4-equal", "p4-random", "p9-equal", "p9-random"
]
Scope = Literal["image", "batch", "batch-variance"]

_ROWS_AND_COLUMNS = {"p2-lr": (1, 2), "p2-ud": (2, 1), "p4": (2, 2), "p9": (3, 3)}
# Section IV-D2: where each random cut may fall along a side that is cut into 1, 2 or 3 parts.
_CUT_RANGES = {
    1: [],
    2: [(Fraction(1, 3), Fraction(2, 3))],
    3: [(Fraction(1, 5), Fraction(2, 5)), (Fraction(3, 5), Fraction(4, 5))],
}


class Draw(NamedTuple):
    """Everything random in one call."""

    row_cuts: list[int]
    column_cuts: list[int]
    order: Tensor | None  # groups x C x patches of a group; a group is an image or the batch
    mean_noise: Tensor  # B x C x P
    std_noise: Tensor


class MixPatch(FeaturePerturbation):
    """Shuffles the styles of a feature map's patches and adds noise to them (CPerb, Eq. 5-10).

    A style is the mean and the standard deviation of each channel. It measures each patch's style (Eq. 5 and 6),
    shuffles the styles among the patches (Eq. 7), adds Gaussian noise as large as their spread (Eq. 8 and 9), and
    shifts and scales each patch to its new style (Eq. 10). It takes B x C x H x W tensors with at least one pixel per
    patch, and does nothing in evaluation mode.

    An equal cut is rounded down to a whole pixel. A random cut is drawn once for each batch, among the pixel borders
    between 1/3 and 2/3 of the side. For nine patches, the two cuts fall between 1/5 and 2/5, and between 3/5 and 4/5.
    On a small map that can leave no choice: a side of 4 pixels is always cut into 2 and 2.

    These details are our choices:

    - Each channel has its own permutation, which its means and deviations share. All permutations are equally likely,
      including the one that changes nothing.
    - The noise is independent for each image, channel and patch.
    - Variances are biased, that is, divided by n.

    Args:
        split: One of Table V's schemes: 2, 4 or 9 patches, equal or cut at random. `lr` is left and right, and `ud` is
            up and down.
        shuffle: Whether patches exchange their statistics (Eq. 7). Table XII turns it off.
        scope: Whether Eq. 7 and 8 run over the patches of one `image` or of the whole `batch`, which the paper leaves
            open. With `batch-variance`, patches are shuffled within their image, and Eq. 8 runs over the batch.
        eps: Added under every square root, which keeps gradients finite on constant channels.
        detach: Whether the patches' statistics are constants to the gradient, as in MixStyle and CPSS.
    """

    name = "mixpatch"

    @validate_call
    def __init__(
        self,
        *,
        split: Split = "p2-ud-random",
        shuffle: bool = True,
        scope: Scope = "batch",
        eps: PositiveFloat = 1e-6,
        detach: bool = False,
    ) -> None:
        super().__init__()
        self.split = split
        self.shuffle = shuffle
        self.scope = scope
        self.eps = eps
        self.detach = detach

    def extra_repr(self) -> str:
        return f"split={self.split!r}, shuffle={self.shuffle}, scope={self.scope!r}, detach={self.detach}"

    @property
    def smallest_map(self) -> tuple[int, int]:
        return _ROWS_AND_COLUMNS[self.split.rpartition("-")[0]]

    def perturb(self, x: Tensor) -> Tensor:
        return self.restyle(x, self.draw(x))

    def draw(self, x: Tensor) -> Draw:
        batch, channels, height, width = x.shape
        rows, columns = self.smallest_map
        cuts = _random_cuts if self.split.endswith("random") else equal_cuts
        mean_noise, std_noise = torch.randn(2, batch, channels, rows * columns, device=x.device, dtype=x.dtype)
        order = torch.rand_like(self._grouped(mean_noise)).argsort(dim=2) if self.shuffle else None
        return Draw(cuts(height, rows), cuts(width, columns), order, mean_noise, std_noise)

    def restyle(self, x: Tensor, draw: Draw) -> Tensor:
        # Eq. 5-6
        patches = Patches(x, draw.row_cuts, draw.column_cuts, eps=self.eps, correction=0, detach=self.detach)
        mean = self._new_statistic(patches.mean, draw.order, draw.mean_noise)
        std = self._new_statistic(patches.std, draw.order, draw.std_noise)
        return patches.restyle(mean, std)  # Eq. 10

    def _new_statistic(self, statistic: Tensor, order: Tensor | None, noise: Tensor) -> Tensor:
        group = self._grouped(statistic)
        if order is not None:
            group = group.gather(2, order)  # Eq. 7
        over = (0, 2) if self.scope == "batch-variance" else (2,)
        # Faster on a CPU than `var`, over so few values.
        variance = (group - group.mean(dim=over, keepdim=True)).square().mean(dim=over, keepdim=True)
        uncertainty = (variance + self.eps).sqrt()  # Eq. 8
        if self.scope == "batch":
            group = group[0].unflatten(1, (len(statistic), -1)).transpose(0, 1)
        return group + noise * uncertainty  # Eq. 9

    def _grouped(self, statistic: Tensor) -> Tensor:
        """B x C x P as it is, or as 1 x C x (B * P) for scope `batch`."""
        return statistic.transpose(0, 1).flatten(1)[None] if self.scope == "batch" else statistic


def _random_cuts(size: int, parts: int) -> list[int]:
    """Each cut is uniform over the pixel borders inside its range, so no patch is empty."""
    return [
        int(torch.randint(math.ceil(low * size), math.floor(high * size) + 1, (), device="cpu"))
        for low, high in _CUT_RANGES[parts]
    ]
